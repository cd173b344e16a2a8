"""robosuite as a second simulator. Only `environments`, `drives`, `view` and `scene` need its extra."""
