"""MkDocs hooks that make pages of the two READMEs, which lie outside docs/, and redirect links to match."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGES = {"index.md": "README.md", "problems.md": "problems/README.md"}
# How a link starts in the repository, and how it starts in the site, where all pages share one folder.
LINKS = {
    "](docs/": "](",
    "](../docs/": "](",
    "](problems/README.md": "](problems.md",
    "](../problems/README.md": "](problems.md",
    "](../README.md": "](index.md",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add each README to the site under its page's name."""
    for page, source in PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Return a page's text with its links pointing into the site."""
    for in_repository, in_site in LINKS.items():
        markdown = markdown.replace(in_repository, in_site)
    return markdown
