"""A comparison as a table for a paper, in Markdown or LaTeX."""

import html
import math
import re
import unicodedata
from pathlib import Path

from taxi_il.evaluation.comparison import Comparison
from taxi_il.evaluation.intervals import Estimate
from taxi_il.reports.table import cross_play_cells, cross_play_heading, footnotes, heading, table_cells
from taxi_il.utils.files import write_atomically

Cells = list[list[str]]

_LEFT_OUT = ("features", "actions", "failures")
_DIGITS_WITHOUT_INTERVAL = 4

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon"
_GREEK += " phi chi psi omega"
_SIGNS = "pm times leq geq approx neq to gets infty cdot"
_MATHS = {chr(0x3B1 + index): name for index, name in enumerate(_GREEK.split()) if name != "-"}
_MATHS |= {letter.upper(): _MATHS[letter].title() for letter in "γδθλξπσυφψω"}
_MATHS |= dict(zip("±×≤≥≈≠→←∞·", _SIGNS.split(), strict=True))  # noqa: RUF001
_LATEX = (
    {letter: f"$\\{name}$" for letter, name in _MATHS.items()}
    | {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {letter: letter for letter in "ßøØæÆœŒłŁ°µ²³…\u2013\u2014\u2018\u2019\u201c\u201d"}  # LaTeX itself sets these up
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r'\texttt{"}'}
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def write_table(path: Path, comparison: Comparison) -> None:
    """As LaTeX if `path` ends in .tex, and otherwise as Markdown."""
    columns = {column[0]: column for column in zip(*table_cells(comparison, rounded_mean, rounded_share), strict=True)}
    if {*columns.get("steps when solved", ())[1:]} <= {"", *columns["steps"]}:
        columns.pop("steps when solved", None)
    kept = (column for title, column in columns.items() if title not in _LEFT_OUT)
    tables = {heading(comparison): [list(row) for row in zip(*kept, strict=True)]}
    if comparison.cross_play:
        tables[cross_play_heading(comparison)] = cross_play_cells(comparison, rounded_mean)
    as_text = _as_latex if path.suffix.lower() == ".tex" else _as_markdown
    write_atomically(path, as_text(tables, footnotes(comparison)).encode(errors="replace"))


def rounded_mean(estimate: Estimate, style: str) -> str:
    """`style` says only whether it has a sign, and whether it is a percentage."""
    scale, unit = (100, "%") if style.endswith("%") else (1, "")
    value, sign = scale * estimate.value, "+" if style.startswith("+") else ""
    margin = 0 if estimate.high is None else scale * estimate.high - value
    if not margin > 1e-6 * abs(value):  # episodes that are all alike leave only float32's noise
        digits = max(_DIGITS_WITHOUT_INTERVAL, len(f"{abs(value):.0f}"))
        return f"{value:{sign}z.{digits}g}{unit}"
    places = _places(margin)
    return f"{_fixed(value, places, sign)}{unit} ± {_fixed(margin, places)}{unit}"


def rounded_share(estimate: Estimate, with_interval: bool) -> str:
    """It reads 100% only if no episode is missing, and 0% only if all are."""
    value, low, high = (100 * (own or 0) for own in estimate)
    places = max(_places(max(value - low, high - value)), 0)
    while 0 < value < 100 and round(value, places) in (0, 100):
        places += 1
    interval = f" [{_fixed(low, places)}, {_fixed(high, places)}]" if with_interval else ""
    return f"{_fixed(value, places)}%{interval}"


def _places(margin: float) -> int:
    """The decimal place of a margin's first digit, or of its second if the first is 1 or 2."""
    return -math.floor(math.log10(margin / 3))


def _fixed(number: float, places: int, sign: str = "") -> str:
    return f"{round(number, places):{sign}z.{max(places, 0)}f}"


def _as_markdown(tables: dict[str, Cells], notes: list[str]) -> str:
    parts = []
    for title, (header, *rows) in tables.items():
        rule = [":--", *["--:"] * len(header[1:])]
        lines = [list(map(_markdown, header)), rule, *([_markdown(name), *numbers] for name, *numbers in rows)]
        parts += [f"{_markdown(title)}.", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join([*parts, "\n".join(f"- {_markdown(note)}" for note in notes)]).rstrip() + "\n"


def _markdown(text: str) -> str:
    """An underscore within a word means nothing, so is left readable."""
    return re.sub(r"[\\`*[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", html.escape(_one_line(text), quote=False))


def _as_latex(tables: dict[str, Cells], notes: list[str]) -> str:
    """Bare `tabular`s, which need no package. The words for a caption are comments."""
    parts = []
    for title, (header, *rows) in tables.items():
        cells = [list(map(_latex, header))]
        cells += ([_latex(name), *(_latex(own).replace("-", "$-$") for own in numbers)] for name, *numbers in rows)
        first, *others = (" & ".join(row) + r" \\" for row in cells)
        begin = rf"\begin{{tabular}}{{l{'r' * len(header[1:])}}}"
        parts.append([f"% {_latex(title)}.", begin, r"\hline", first, r"\hline", *others, r"\hline", r"\end{tabular}"])
    parts[-1] += [f"% {_latex(note)}" for note in notes]
    return "\n\n".join("\n".join(lines) for lines in parts) + "\n"


def _latex(text: str) -> str:
    """`{}` parts a ligature, and keeps a first * or [ from being read as an option of the last row's end."""
    letters = map(_latex_letter, unicodedata.normalize("NFC", _one_line(text)))
    return re.sub(r"(?<=-)(?=-)|(?<=')(?=')|^(?= *[*[])", "{}", "".join(letters))


def _latex_letter(letter: str) -> str:
    if letter.isascii() or letter in _LATEX:
        return _LATEX.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    # pdfLaTeX stops at a letter that no package has set up.
    return rf"\ifdefined\Umathcode {letter}\else {{[U+{ord(letter):04X}]}}\fi{{}}"


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
