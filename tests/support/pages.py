"""Finds what a page of the manual asks its reader to do: commands to type, Python to run and files to save."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_CODE = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<block>.*?)^ *```|`(?P<span>[^`]+)`", re.DOTALL | re.MULTILINE
)
_SHELLS = {"sh", "bash", "shell", "console"}
_SUFFIXES = {"toml": "toml", "json": "json", "python": "py", "text": "txt|map|layout|csv", "": "txt|map|layout"}
_PROGRAM = re.compile(
    r"([A-Z_]+=\S* )*(\S*/)?(python3?|taxi-il|make|pip|torchrun|source|export|git|pytest|tensorboard|uv|\w+\.py) \S"
)
"""How a command begins, which tells it from other code in a sentence or a table."""
_PLACEHOLDER = re.compile(r"(?<![\w=-])[A-Z][A-Z_]*(?![\w=-])|\.\.\.")


class Step(NamedTuple):
    line: int
    kind: str
    """A "command", a "template" for one (which cannot be typed as it stands), "python" or a "file"."""
    text: str
    file_name: str = ""


def steps_in(page):
    steps = []
    for code in _CODE.finditer(page):
        line = page.count("\n", 0, code.start()) + 1
        if code["span"]:
            span = " ".join(code["span"].split())
            is_repeated = any(step.text == span for step in steps)
            if _PROGRAM.match(span) and not is_repeated:
                is_template = _PLACEHOLDER.search(span) or span.split()[0].endswith(".py")
                steps.append(Step(line, "template" if is_template else "command", span))
            continue
        language, block = code["language"], re.sub(f"(?m)^{code['indent']}", "", code["block"])
        # An unmarked block holds commands, unless no line begins as a program's name could, as in a map.
        if language in _SHELLS or (not language and re.search(r"(?m)^[\w./$]*[a-z]", block)):
            typed = (text.removeprefix("$ ").strip() for text in block.replace("\\\n", "").splitlines())
            steps += [Step(line, "command", text) for text in typed if text and not text.startswith("#")]
            continue
        if name := _file_name(page[: code.start()], language, block):
            steps.append(Step(line, "file", block, name))
        if language == "python":
            steps.append(Step(line, "python", block))
    return steps


def _file_name(before, language, block):
    """The name that a block's opening comment gives it, or else the paragraph before it."""
    if language not in _SUFFIXES:
        return None
    name = rf"([\w/.-]+\.(?:{_SUFFIXES[language]}))"
    paragraph = before.rstrip().rpartition("\n\n")[2]
    return next(iter(re.findall(rf"\A# {name}\b", block) or re.findall(f"`{name}`", paragraph)[::-1]), None)
