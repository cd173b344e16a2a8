"""The shipped RViz configuration, fitted to a rig."""

from shadow_core.files import share_dir


def rviz_config(base_frame: str, namespace: str) -> str:
    text = (share_dir() / "config/shadow.rviz").read_text(encoding="utf-8")
    text = text.replace("Fixed Frame: base_link", f"Fixed Frame: {base_frame}")
    return text.replace("Value: /", f"Value: {namespace.rstrip('/')}/")
