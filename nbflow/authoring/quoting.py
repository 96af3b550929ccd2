"""Writing a value into shell or SQL text so that it stays a value, or refusing to.

Each quoter gets the author's pieces of text, the values that go between them, and the values as
they were given. It returns what to write for each value.
"""

import re
from collections.abc import Callable, Container, Iterator
from itertools import pairwise
from typing import NoReturn

from nbflow.authoring.exceptions import UnsafeValue

_HOLE = "\0"

_PLAIN = r"\w@%+=:,./\xa1-\U0010ffff-"
_SHELL_WORD = re.compile(f"[{_PLAIN}]*")
_SHELL_WORDS = re.compile(f"[ {_PLAIN}]*")
_SHELL_PATTERNS = re.compile(f"[ *?~{_PLAIN}]*")  # The shell turns these into names of files.
_SHELL_QUOTED = re.compile(rf"""(?:'[^']*'|"'"|[{_PLAIN}])*""")
_SHELL_QUOTED_WORDS = re.compile(rf"""(?:'[^']*'|"'"|[ {_PLAIN}])*""")
_SHELL_TOKEN = re.compile(
    r"""(?P<comment>\#.*)|(?P<end>[;|()\n`]|&(?!>)|\$\(|\{(?=\s))"""
    r"""|(?P<word>(?:[<>]&|&>|\\[\s\S]|'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\$\{[^}]*\}|\$(?!\()"""
    r"""|[^\s;&|()`'"\\$])+)|(?P<stray>\S)"""
)
_SHELL_PART = re.compile(r"""\\[\s\S]|'[^']*'|"(?:\\[\s\S]|[^"\\])*"|[\s\S]""")
_ASSIGNMENT = re.compile(r"\w+=")
_BEFORE_COMMAND = re.compile(
    r"if|then|elif|else|while|until|do|!|time|exec|eval|env|sudo|nohup|command|\\\n"
    r"|builtin|nice|timeout|\d+[smhd]?|\d*[<>]+[^\s<>]\S*"
)
# Text that the shell, or a shell that it starts, reads a second time or as arithmetic.
_READS_AGAIN = re.compile(
    r"<<(?!<)|\(\(|\[\[|\$\[|\$'|`|(?<![\w./-])(eval|ssh|su|watch|xargs|parallel|trap|let)\s"
    r"|(\||<\()\s*(\S*/)?(ba|z|da|k)?sh\b"
)
_HERE_DOCUMENT = re.compile(r"""(.*)<<-?\s*['"]?(\w+).*\n([\s\S]*?)^\s*\2$""", re.MULTILINE)
_SHELL_NAME = re.compile(r"\b(ba|z|da|k|s)?sh\b")
_CODE_FLAG = re.compile(r"-[a-z]?[ce]|--(command|eval|execute|query|sql)")
_INTERPRETER = re.compile(r"(\S*/)?((ba|z|da|k)?sh|python[\d.]*|perl|ruby|node|psql|mysql|Rscript)")
_SQL_CLIENT = re.compile(r"(\S*/)?(psql|mysql|mariadb|sqlite3|duckdb|bq|hive|beeline|spark-sql)")
_TEXT_EDITOR = re.compile(r"(\S*/)?(sed|[gm]?awk)")  # Their scripts can start commands.
_EDITORS_SCRIPT = re.compile(r"""['"][^'".]|\d+[pdq]|s/""")  # Not the suffix in `-i '.bak'`.
_TAKES_PROSE = re.compile(
    r"echo( .*)?|.* --([a-z]+-)*(title|subject|message|name|label|description|comment|caption)"
    r"|mailx?( .*)? -s|git .*-a?m",
    re.DOTALL,
)
_COMMAND_START = re.compile(r"""(^['"]|[;&|(\n])\s*$""")

_SQL_OTHER = r"`[^`]*`|--.*|(?<!\S)#\s.*|/\*[\s\S]*?\*/|\0"
_SQL_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|(\$\w*\$)[\s\S]*?\1|{_SQL_OTHER}""")
_BACKSLASH_SQL_TOKEN = re.compile(
    rf"""(?:\b[rR])?('{{3}}|"{{3}}|'|")(?:\\[\s\S]|[^\\])*?\1|#.*|{_SQL_OTHER}"""
)
_BACKSLASHED = {"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\r": "\\r", ";": "\\073"}
_SQL_SUFFIX = r"asc|desc|(?:second|minute|hour|day|week|month|year)s?"
_SQL_TERM = rf"(?:-?\w+(?:[.:+-]\w+)*(?: (?:{_SQL_SUFFIX}))?|'(?:[^'\\]|'')*')"
_SQL_LIST = rf"(?:{_SQL_TERM}(?: *,[ \n]*{_SQL_TERM})*,?)?"
_SQL_TERMS = re.compile(rf"{_SQL_LIST}|\({_SQL_LIST}\)|\[{_SQL_LIST}\]", re.IGNORECASE)
_TWO_HOLES = re.compile(r"\0\s*\0")
_SQL_JOINER = re.compile(r"x?or|and|union|except|intersect|select|from|join|where|set|into", re.I)
_SQL_WORDS = re.compile(r"(?:[\w @%+=:,.]|-(?!-)|/(?!\*))*")

_SHELL_REMEDY = (
    'a shell command. Pass it with env={"NAME": "{{ ... }}"}, and write "$NAME" in the command'
)
_SQL_REMEDY = "SQL. Pass it with parameters=, and write a placeholder in the statement"


def refuse(language: str) -> NoReturn:
    # The value itself isn't shown: cut short or escaped, a secret would get past the masking.
    raise UnsafeValue(
        "A value given when the run was triggered could run as code where it is written into "
        f"{_SHELL_REMEDY if language == 'shell' else _SQL_REMEDY}. If it is meant to be code, "
        "write {{ ... | trusted }}, or nbflow.trusted(...) in Python."
    )


def for_shell(written: list[str], values: list[str], given: Container[str]) -> list[str]:
    text = _HOLE.join(piece.replace(_HOLE, "") for piece in written)
    tokens = list(_SHELL_TOKEN.finditer(text))
    unclear = bool(_READS_AGAIN.search(text)) or any(token["stray"] for token in tokens)
    prose = [
        range(*found.span(3))
        for found in _HERE_DOCUMENT.finditer(text)
        if not _SHELL_NAME.search(text[found.start() : found.start(3)])
    ]
    waiting, settled = iter(values), []
    for token, command in _words(tokens):
        word = token[0]
        is_prose = token["comment"] or any(token.start() in span for span in prose)
        for part in _SHELL_PART.finditer(word):
            for holes_before in range(part[0].count(_HOLE)):
                value, before = next(waiting), word[: part.start()]
                if not command and not _ASSIGNMENT.match(word) and not is_prose:
                    _check_command_name(value, word)
                risky = unclear or token["comment"] or before.endswith("$")
                _check_inner_code(value, part[0], holes_before, command)
                settled.append(_in_shell(value, part[0], word, command, bool(risky), given))
    return settled


def _words(tokens: list[re.Match[str]]) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Each word, with the words of its command so far. There are none if it names the command."""
    command: list[str] = []
    outer: list[tuple[str, list[str]]] = []  # What closes each open substitution, and what then.
    for token in tokens:
        word = token[0]
        if outer and word == outer[-1][0]:
            command = outer.pop()[1]
        elif word in ("(", "$(", "`"):
            outer.append(("`" if word == "`" else ")", command))
            is_array = word == "(" and token.string[: token.start()].endswith("=")
            command = ["="] if is_array else []
        elif token["end"]:
            command = []
        else:
            yield token, command
            if command or not (_ASSIGNMENT.match(word) or _BEFORE_COMMAND.fullmatch(word)):
                command = [*command, word]


def _check_command_name(value: str, word: str) -> None:
    """A value may pick a folder or a script within the author's path, but not the program."""
    within_path = "/" in word and _SHELL_WORD.fullmatch(value) and ".." not in value
    if value and not within_path:
        refuse("shell")


def _check_inner_code(value: str, part: str, holes_before: int, command: list[str]) -> None:
    """Plain words are code too, in the SQL or the command line that another program is given."""
    if part[0] not in "'\"" or not command:
        return
    before = _HOLE.join(part.split(_HOLE)[: holes_before + 1])
    if any(map(_SQL_CLIENT.fullmatch, command)) and " " in part:
        is_text = _is_sql_text(value, before[1:])
    elif any(map(_SHELL_NAME.fullmatch, command)) and command[-1].endswith("c"):
        is_folder = part[len(before) + 1 :].startswith("/") and " " not in value
        names_program = _COMMAND_START.search(before) and not is_folder
        is_text = not value or not (names_program or (" " in value and before.endswith("=")))
    else:
        is_text = True
    if not is_text:
        refuse("shell")


def _in_shell(
    value: str, part: str, word: str, command: list[str], risky: bool, given: Container[str]
) -> str:
    is_program = bool(
        command and _CODE_FLAG.fullmatch(command[-1]) and any(map(_INTERPRETER.fullmatch, command))
    )
    if is_program and value and not word.strip(f"'\"{_HOLE}"):
        refuse("shell")
    quote = part[0] if part[0] in "'\"" else ""
    # Unquoted, a space would end an assignment, and what follows would be a command.
    is_one_word = not quote and _ASSIGNMENT.match(word) and not command
    harmless = _SHELL_WORD if is_one_word else _SHELL_WORDS if risky else _SHELL_PATTERNS
    if harmless.fullmatch(re.sub(r"(?<=\w)!+", "", value)):  # After a word, `!` is punctuation.
        return value
    # A longer quoted text is often another program's code, whose quoting we can't know.
    option = [word.partition("=")[0]] if re.match(r"--[a-z-]+=", word) else []
    is_prose = _TAKES_PROSE.fullmatch(" ".join(command + option))
    is_embedded = quote and re.search(r"""[\s('"]""", part[1:-1]) and not is_prose
    is_embedded = is_embedded or _may_be_editors_script(word.replace(_HOLE, value), command)
    is_nested = quote == '"' and re.search(r"\$\(|\$\{[^}]*\0|[\\$]\0", part)
    if risky or is_program or is_embedded or is_nested or part[0] == "\\" or _HOLE in value:
        refuse("shell")
    if quote == '"':
        return re.sub(r'[\\"$`]', r"\\\g<0>", value)
    if not quote and "${" in word:
        refuse("shell")
    quoted = _SHELL_QUOTED if is_one_word else _SHELL_QUOTED_WORDS
    if not quote and value not in given and quoted.fullmatch(value):
        return value  # The author's own filter has quoted it.
    if quote and value not in given and "'" not in re.sub(r"""'("'"|\\')'""", "", value):
        return value  # The author's own code has quoted its quotes.
    inner = value.replace("'", "'\\''")
    return inner if quote else f"'{inner}'"


def _may_be_editors_script(word: str, command: list[str]) -> bool:
    """For sed and awk: anything but what `-v` assigns, and the files that follow the script."""
    start = next((at for at, each in enumerate(command) if _TEXT_EDITOR.fullmatch(each)), None)
    if start is None or command[-1] == "-v":
        return False
    has_script = any(
        option in ("-e", "-f") or (_EDITORS_SCRIPT.match(each) and option not in ("-v", "-F"))
        for option, each in pairwise(command[start:])
    )
    return not has_script or command[-1].startswith("-") or word.lstrip("'\"").startswith("-")


def _is_sql_text(value: str, before: str) -> bool:
    return bool((_SQL_WORDS if before.count("'") % 2 else _SQL_TERMS).fullmatch(value))


def _is_term(value: str, hole: re.Match[str]) -> bool:
    before = hole.string[: hole.start()]
    if value == "*":
        return bool(re.search(r"\bselect\s+\Z", before, re.IGNORECASE))
    starts_comment = before.endswith("-") and value.startswith("-")
    return not starts_comment and bool(_SQL_TERMS.fullmatch(value))


def _refuse_phrases(token: re.Match[str], values: list[str], number: int) -> None:
    """Words that are harmless one by one, as `1`, `OR` and `1` are, make code in a row."""
    if _TWO_HOLES.match(token.string, token.start()) and _SQL_JOINER.fullmatch(values[number + 1]):
        refuse("sql")


def without_sql_strings(text: str) -> str:
    """With each string emptied, unless databases could disagree on where one ends."""
    tokens = (token[0] for token in _SQL_TOKEN.finditer(text))
    if any(token.endswith(("\\'", '\\"')) for token in tokens):
        return text
    return _SQL_TOKEN.sub(lambda token: "''" if token[0][0] == "'" else token[0], text)


def for_sql(written: list[str], values: list[str], given: Container[str]) -> list[str]:
    """Standard SQL, which doubles a quote. What a backslash means depends on the server."""
    text = _HOLE.join(piece.replace(_HOLE, "") for piece in written)
    unclear = "\\'" in text  # Databases disagree on whether that ends a string.
    waiting = iter(values)
    settled: list[str] = []
    for token in _SQL_TOKEN.finditer(text):
        _refuse_phrases(token, values, len(settled))
        for holes_before in range(token[0].count(_HOLE)):
            value = next(waiting)
            is_text: object
            if token[0] == _HOLE:
                is_text = _is_term(value, token)
            elif token[1]:  # The body of a function, which is SQL again.
                before = _HOLE.join(token[0].split(_HOLE)[: holes_before + 1])
                is_text = "$" not in value and _is_sql_text(value, before)
            elif unclear or token[0][0] == "#":  # It may not be the string or comment it seems.
                is_text = _SQL_TERMS.fullmatch(value) and _SQL_WORDS.fullmatch(value)
            elif token[0].startswith(('"', "-- ")):
                is_text = not re.search(r"""['"\\\r\n\0;]""", value)
            else:
                is_text = _SQL_WORDS.fullmatch(value)
            if is_text and not (unclear and "'" in value):
                settled.append(value)
            elif token[0][0] != "'" or unclear or "\\" in value or _HOLE in value:
                refuse("sql")
            elif value not in given and "'" not in value.replace("''", ""):
                settled.append(value)  # The author's own filter has doubled its quotes.
            else:
                settled.append(value.replace("'", "''"))
    return settled


def for_backslash_sql(written: list[str], values: list[str], given: Container[str]) -> list[str]:
    """The SQL of Hive, Spark and BigQuery, where a doubled quote would end a string."""
    text = _HOLE.join(piece.replace(_HOLE, "") for piece in written)
    waiting = iter(values)
    settled: list[str] = []
    for token in _BACKSLASH_SQL_TOKEN.finditer(text):
        _refuse_phrases(token, values, len(settled))
        for _ in range(token[0].count(_HOLE)):
            value = next(waiting)
            if token[0] == _HOLE:
                is_text = _is_term(value, token) and "''" not in value
            else:
                is_text = bool(_SQL_WORDS.fullmatch(value))
            if _HOLE in value or "${" in value:  # Hive would fill in a variable.
                refuse("sql")
            elif is_text:
                settled.append(value)
            elif token[0][0] not in "'\"" or f"\\{_HOLE}" in token[0]:
                refuse("sql")
            elif value not in given and re.fullmatch(r"""(?:[^'"\\;\n]|\\['"])*""", value):
                settled.append(value)  # The author's own filter has escaped its quotes.
            else:
                settled.append(value.translate(str.maketrans(_BACKSLASHED)))
    return settled


QUOTERS: dict[str, Callable[[list[str], list[str], Container[str]], list[str]]] = {
    "shell": for_shell,
    "sql": for_sql,
    "backslash sql": for_backslash_sql,
}
