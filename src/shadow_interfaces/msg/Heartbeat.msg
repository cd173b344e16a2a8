# A client's sign of life. The bridge stops the arm when a client that it watches falls silent.
string client
