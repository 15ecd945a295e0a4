"""Splits a statement into tokens. sqlglot parses queries from them, and other statements are read word by word."""

import datetime as dt
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from snowflake.connector.errors import ProgrammingError
from sqlglot import Expr, exp
from sqlglot.dialects.snowflake import Snowflake
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from evalhouse_embedded.dialect.function_templates import OWN_FUNCTIONS
from evalhouse_embedded.dialect.sql_errors import compilation_error, unsupported_error

SNOWFLAKE = Snowflake()
# Appended to the name of a function that we translate, so that sqlglot does not know it and leaves the call alone.
OWN_MARK = "¤"
_STRINGS = (TokenType.STRING, TokenType.RAW_STRING)
_DEPTH = {TokenType.L_PAREN: 1, TokenType.L_BRACKET: 1, TokenType.L_BRACE: 1}
_DEPTH |= {TokenType.R_PAREN: -1, TokenType.R_BRACKET: -1, TokenType.R_BRACE: -1}
_RESERVED = frozenset(
    """ALL ALTER AND ANY AS BETWEEN BY CHECK COLUMN CONNECT CREATE CURRENT DELETE DISTINCT DROP ELSE EXISTS FOLLOWING
    FOR FROM GRANT GROUP HAVING ILIKE IN INCREMENT INSERT INTERSECT INTO IS LIKE MINUS NOT NULL OF ON OR ORDER QUALIFY
    REGEXP REVOKE RLIKE ROW ROWS SAMPLE SELECT SET SOME START TABLE TABLESAMPLE THEN TO TRIGGER UNION UNIQUE UPDATE
    VALUES WHENEVER WHERE WITH""".split()  # noqa: SIM905
)
_FILE_COMMAND = re.compile(r"\s*(put|get|list|ls|remove|rm|copy)\s", re.IGNORECASE)
_STRING_OR_LOCATION = re.compile(r"""'(?:[^'\\]|\\.)*'|"[^"]*"|((?:file://|@)[^\s;]+)""", re.DOTALL)


def normalize_name(word: str) -> str:
    """Upper-case an unquoted name as Snowflake does. Refuse a reserved word, which sqlglot would accept."""
    if (name := word.upper().removesuffix(OWN_MARK)) in _RESERVED:
        raise compilation_error(f"syntax error: unexpected '{word}', which is a reserved word.")
    return name


def parse(tokens: list[Token], into: type[Expr] | None = None) -> Expr:
    """Parse tokens as a statement or an expression, or as a node of the type `into`."""
    parser = SNOWFLAKE.parser()
    try:
        tree = (parser.parse_into(into, tokens, "") if into else parser.parse(tokens, ""))[0]
    except ParseError as error:
        at = error.errors[0]
        near = next((each for each in tokens if (each.line, each.col) == (at.get("line"), at.get("col"))), tokens[-1])
        raise _syntax_error_at(near) from None
    if tree is None or isinstance(tree, exp.Command):
        raise unsupported_error(f"this form of {tokens[0].text.upper()}")
    return tree


def parse_text(sql: str, into: type[Expr] | None = None) -> Expr:
    """Parse a piece of Snowflake SQL."""
    return parse(Statement(sql).tokens, into)


class Statement:
    """One statement's tokens, with the bound values filled in, and the position of the next one to read."""

    def __init__(self, sql: str, binds: Sequence[Any] = ()) -> None:
        if _FILE_COMMAND.match(sql):
            sql = _STRING_OR_LOCATION.sub(lambda found: f"'{found[1]}'" if found[1] else found[0], sql)
        self.sql = sql
        self.bound = bool(binds)
        self.tokens = _prepare_tokens(_tokenize(sql), binds)
        self.place = 0
        if not self.tokens:
            raise compilation_error("Empty SQL statement.", 900)

    @property
    def done(self) -> bool:
        return self.place >= len(self.tokens)

    def peek(self, ahead: int = 0) -> str:
        """Return an upcoming word in upper case, without consuming it. Empty for a string, a quoted name or the end."""
        token = self.tokens[self.place + ahead] if self.place + ahead < len(self.tokens) else None
        if token is None or token.token_type in (TokenType.STRING, TokenType.IDENTIFIER):
            return ""
        return token.text.upper().removesuffix(OWN_MARK)

    def accept(self, *phrases: str) -> str:
        """If one of the phrases comes next, consume it and return it. Otherwise return an empty string."""
        for phrase in phrases:
            words = phrase.split()
            if all(self.peek(ahead) == word for ahead, word in enumerate(words)):
                self.place += len(words)
                return phrase
        return ""

    def expect(self, *phrases: str) -> str:
        if not (phrase := self.accept(*phrases)):
            raise self.syntax_error()
        return phrase

    def syntax_error(self) -> ProgrammingError:
        return _syntax_error_at(self.tokens[min(self.place, len(self.tokens) - 1)])

    def take(self) -> Token:
        if self.done:
            raise self.syntax_error()
        self.place += 1
        return self.tokens[self.place - 1]

    def take_name(self) -> list[str]:
        """Consume a dotted name, and return its parts as Snowflake stores them."""
        parts = []
        while True:
            token = self.take()
            quoted = token.token_type == TokenType.IDENTIFIER
            parts.append(token.text if quoted else normalize_name(token.text))
            if not self.accept("."):
                return parts

    def take_until(self, *words: str) -> list[Token]:
        """Consume and return the tokens up to the first of the words outside any brackets, or up to the end."""
        start, depth = self.place, 0
        while not self.done and (depth or self.peek() not in words):
            depth += _DEPTH.get(self.take().token_type, 0)
        return self.tokens[start : self.place]

    def take_text(self, *words: str) -> str:
        """Like `take_until`, but return the source text of the tokens."""
        tokens = self.take_until(*words)
        return self.sql[tokens[0].start - 1 : tokens[-1].end] if tokens else ""

    def take_options(self, *stops: str) -> dict[str, str]:
        """Consume `NAME = value` pairs up to a stop word. Pairs nested in brackets go into the same dictionary."""
        found = {}
        while not self.done and self.peek() not in stops:
            word = self.take().text.upper()
            if self.accept("="):
                found[word] = self._value()
        return found

    def _value(self) -> str:
        if self.peek() == "(" and self.peek(2) == "=":
            return ""
        if self.accept("("):
            return ",".join(token.text for token in self.take_until(")") if token.token_type != TokenType.COMMA)
        return ".".join(self.take_name()) if self.peek() else self.take().text


def _syntax_error_at(token: Token) -> ProgrammingError:
    return compilation_error(f"syntax error line {token.line} near '{token.text.removesuffix(OWN_MARK)[:80]}'.")


def _tokenize(sql: str) -> list[Token]:
    try:
        # The comma stops sqlglot from taking everything after a first word such as CALL as one string.
        return SNOWFLAKE.tokenize("," + sql)[1:]
    except TokenError as error:
        raise compilation_error(f"parse error: {error.__cause__ or error}") from None


def _prepare_tokens(tokens: list[Token], binds: Sequence[Any]) -> list[Token]:
    """Fill in binds and IDENTIFIER(), drop comments, and mark the functions that we translate."""
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    values = list(reversed(binds))
    out: list[Token] = []
    for token in tokens:
        token.comments = []
        kind = token.token_type
        if kind == TokenType.PLACEHOLDER:
            if not values:
                raise compilation_error("Bind variable ? not set.", 2049)
            out += _tokenize_bind(values.pop())
        elif kind == TokenType.SEMICOLON:
            raise compilation_error("Actual statement count 2 did not match the desired statement count 1.", 8)
        elif kind == TokenType.R_PAREN and _names_an_object(out):
            out[-3:] = _tokenize(out[-1].text)
        else:
            if kind in _STRINGS:
                token.token_type = TokenType.STRING
            elif kind == TokenType.L_PAREN and out and out[-1].text.upper() in OWN_FUNCTIONS:
                _mark_as_own(out[-1])
            out.append(token)
    return out


def _mark_as_own(token: Token) -> None:
    if token.token_type not in (TokenType.STRING, TokenType.IDENTIFIER):
        token.text, token.token_type = token.text + OWN_MARK, TokenType.VAR


def _names_an_object(before: list[Token]) -> bool:
    return (
        len(before) > 2
        and before[-1].token_type == TokenType.STRING
        and before[-2].token_type == TokenType.L_PAREN
        and before[-3].text.upper() in ("IDENTIFIER", "TABLE")
    )


def _tokenize_bind(value: Any) -> list[Token]:
    match value:
        case str():
            return [Token(TokenType.STRING, value)]
        case None:
            return _tokenize("NULL")
        case bool() | int() | Decimal():
            return _tokenize(str(value))
        case float():
            return _tokenize(f"CAST('{float(value)!r}' AS FLOAT)")
        case dt.datetime():
            return _tokenize(f"CAST('{value}' AS {'TIMESTAMP_TZ' if value.tzinfo else 'TIMESTAMP_NTZ'})")
        case dt.date():
            return _tokenize(f"CAST('{value}' AS DATE)")
        case bytes() | bytearray():
            return _tokenize(f"TO_BINARY('{value.hex()}', 'HEX')")
    raise compilation_error(f"Binding data in type ({type(value).__name__}) is not supported.", 255001)
