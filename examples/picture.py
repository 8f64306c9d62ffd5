"""`python -m examples.picture`: draws reports/regression.md much as GitHub would, for the README."""

import tempfile
from pathlib import Path

from markdown_it import MarkdownIt

from tests.rig import browser

PROJECT = Path(__file__).parents[1]
STYLE = """<!doctype html><meta charset=utf-8><style>
body { font: 13px/1.5 sans-serif; color: #1f2328; margin: 8px; padding: 0 16px 8px; border: 1px solid #d1d9e0;
       border-radius: 6px }
table { border-collapse: collapse } td, th { border: 1px solid #d1d9e0; padding: 5px 11px }
code, pre { background: #f0f2f4; border-radius: 5px; padding: 2px 4px; font-size: 12px } pre { padding: 10px }
</style>"""


def main() -> None:
    page = MarkdownIt().enable("table").render((PROJECT / "reports/regression.md").read_text())
    with tempfile.TemporaryDirectory() as name:
        # The rig's font has no emoji.
        Path(name, "comment.html").write_text(STYLE + page.replace("🔴", '<span style="color: #d1242f">●</span>'))
        flags = ["--hide-scrollbars", "--window-size=1020,690", f"--screenshot={PROJECT / 'docs/comment.png'}"]
        browser.run([*flags, f"file://{name}/comment.html"], Path(name))


if __name__ == "__main__":
    main()
