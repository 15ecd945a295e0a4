"""Make each number in a text one word, spelt the same whenever its value is the same."""

import re
import unicodedata

# Scripts without spaces between words: Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han. Also Hangul, whose words
# carry their particles.
UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff"
)

_LETTER = rf"[^\W_{UNSPACED}]"  # Or digit.
_MORE_DIGITS = rf"(?:(?:(?<=\d)[-.,:/]|(?<=\de)[-+])\d{_LETTER}*+)"
_COMPOUND = re.compile(
    rf"""(?<!{_LETTER})
         (?: {_LETTER}++ {_MORE_DIGITS}++                                     # 1,000.5  v1.2.3  2024-01-05
           | (?<![-+.%°)\]]) (?:[-+]\.?|\.) \d{_LETTER}*+ {_MORE_DIGITS}*+    # -8  .5
           | {_LETTER}++ \+\+ | (?:[a-z][+\#]|(?:[a-fo]|ab)-|ab\+)(?![\w-])   # c++  c#  a-
         )""",
    re.VERBOSE,
)
_MAY_HAVE_COMPOUND = re.compile(r"[-+#.,:/](?:(?<=[-+#])|\d)")
_SIGN_BEFORE_CURRENCY = re.compile(r"-(?<!\w-)([$€£¥₹₩])(?=\.?\d)")
_NUMBER = re.compile(r"([-+]?)(0|[1-9]\d*+|[1-9]\d{0,2}(?:,\d{3})++|[1-9]\d?(?:,\d\d)+,\d{3}|)(?:\.(\d++))?([^\W\d]*)")
# Case-folded text has no capitals, so they can stand for the marks that must not split a word.
_MARKS_AS_LETTERS = str.maketrans("-+#.,:/", "MPHDCTS")
_RESPELT = b"0+-.,v "

_OTHER_SPELLING = re.compile(r"[−–‐‑’⁄٫٬]|[^\D0-9]")
_PLAIN = dict(zip("−–‐‑’⁄٫٬", "----'/.,", strict=True))
_GROUPING_SPACE = re.compile(r"[\u00a0\u2009\u202f](?<=\d.)(?=\d{3}(?!\d))")
_RAISED_OR_FRACTION = re.compile(r"[²³¹⁰⁴-⁹¼-¾⅐-⅞](?<=\d.)")


def unify_digits(text: str) -> str:
    """Write the digits of any script, typeset dashes and apostrophes, and thin thousands separators in ASCII."""
    if text.isascii():
        return text
    text = _OTHER_SPELLING.sub(lambda found: _PLAIN.get(found[0]) or str(unicodedata.decimal(found[0])), text)
    return _RAISED_OR_FRACTION.sub(r" \g<0>", _GROUPING_SPACE.sub(",", text))  # Or NFKC would make 102 of 10².


def join_numbers(folded: str) -> str:
    """Rewrite case-folded text so that no punctuation is left inside a number, version, date or name such as C++."""
    if not _MAY_HAVE_COMPOUND.search(folded):
        return folded
    return " ".join([piece if piece.isalnum() else _join_piece(piece) for piece in folded.split()])


def differ_beyond_numbers(first: str, second: str) -> bool:
    """A quick proof that `join_numbers` cannot make two texts equal."""
    ours, theirs = first.encode(errors="replace"), second.encode(errors="replace")
    return ours.translate(None, _RESPELT) != theirs.translate(None, _RESPELT)


def _join_piece(piece: str) -> str:
    return _COMPOUND.sub(_spell, _SIGN_BEFORE_CURRENCY.sub(r"\1-", piece) if "-" in piece[:-2] else piece)


def _spell(found: re.Match[str]) -> str:
    text = found[0]
    if number := _NUMBER.fullmatch(text):
        sign, whole, fraction, unit = number.groups("")
        value = f"{whole.replace(',', '') or 0}.{fraction}".rstrip("0").rstrip(".")
        text = ("-" if sign == "-" and value != "0" else "") + value + unit
    elif text.endswith("++"):
        text += " "  # A version may follow: c++17.
    elif text.count(",") > 1:  # A list with no spaces.
        return ", ".join(map(join_numbers, text.split(",")))
    elif text[0] == "v" and text[1].isdigit() and text.count(".") > 1:
        text = text[1:]
    return text.translate(_MARKS_AS_LETTERS)
