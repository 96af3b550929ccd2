"""Email, through Python's own `smtplib`."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from nbflow.authoring import bridge
from nbflow.authoring.connection import Connection
from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException, AirflowFailException
from nbflow.authoring.hooks import BaseNotifier
from nbflow.authoring.operator import BaseOperator
from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, ClientHook, known_secrets, refuse
from nbflow.system.airflow_options import option

Addresses = str | Iterable[str] | None

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_STARTTLS_PORTS = (25, 587)
_FIELDS = (
    "to", "subject", "html_content", "from_email", "files", "cc", "bcc", "custom_headers",
    "mime_subtype", "mime_charset",
)  # fmt: skip


class SmtpHook(ClientHook):
    """Encrypts and checks the certificate, unless both `disable_ssl` and `disable_tls` are set."""

    conn_name_attr = "smtp_conn_id"
    default_conn_name = "smtp_default"
    conn_type = "smtp"

    def __init__(self, smtp_conn_id: str | None = default_conn_name) -> None:
        super().__init__()
        self.smtp_conn_id = smtp_conn_id or self.default_conn_name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Each message has a session of its own, so none is open here."""

    def get_conn(self) -> Self:
        return self

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        """Airflow 2 keeps the server in `[smtp]`, and at most the login in the connection."""
        root, found = bridge.project().root, Connection.find(conn_id)
        if (found and found.host) or not (host := option(root, "smtp", "smtp_host", "")):
            return found or super().get_connection(conn_id)
        return Connection(
            conn_id,
            "smtp",
            host=host,
            port=option(root, "smtp", "smtp_port", 25),
            login=(found and found.login) or option(root, "smtp", "smtp_user", ""),
            password=(found and found.password) or option(root, "smtp", "smtp_password", ""),
            extra={
                "disable_tls": not option(root, "smtp", "smtp_starttls", True),
                "disable_ssl": not option(root, "smtp", "smtp_ssl", False),
                "timeout": option(root, "smtp", "smtp_timeout", CONNECT_TIMEOUT),
            },
        )

    def probe(self) -> None:
        with self.naming(), self._session() as server:
            server.noop()

    def _session(self) -> Any:
        to = self.connection
        self.extras.refuse(
            "access_token", "client_secret", "subject_template", "html_content_template"
        )
        server = self._open()
        try:
            if to.login and to.password:
                _sign_in(server, to.login, to.password)
        except BaseException:
            server.close()
            raise
        return server

    def _open(self) -> Any:
        import smtplib
        import socket
        import ssl

        to, extras = self.connection, self.extras
        if not to.host:
            raise InputError(f"Connection {self.smtp_conn_id!r} has no host.")
        trust = ssl.create_default_context(cafile=extras.get("ca_file"))
        if extras.get("ssl_context") == "none":
            trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
        no_ssl, no_tls = extras.flag("disable_ssl"), extras.flag("disable_tls")
        port = to.port or (25 if no_ssl else 465)
        # smtplib would otherwise look this machine's name up, which can take many seconds.
        settings: dict[str, Any] = {"local_hostname": socket.gethostname()}
        settings["timeout"] = extras.number("timeout", CONNECT_TIMEOUT)
        if not no_ssl and port not in _STARTTLS_PORTS:
            try:
                return smtplib.SMTP_SSL(to.host, port, context=trust, **settings)
            except ssl.SSLError as error:
                if error.reason not in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
                    raise  # Those two mean that the server starts in plain text.
        server = smtplib.SMTP(to.host, port, **settings)
        try:
            server.ehlo()
            if server.has_extn("starttls") and not (no_ssl and no_tls):
                server.starttls(context=trust)
            elif not (no_ssl and no_tls) and to.host not in _THIS_MACHINE:
                raise AirflowException(
                    f"The server of connection {self.smtp_conn_id!r} offers no encryption. To use "
                    "it anyway, set the extras disable_ssl and disable_tls to true."
                )
        except BaseException:
            server.close()
            raise
        return server

    @property
    def from_email(self) -> str:
        root, login = bridge.project().root, self.connection.login or ""
        return str(
            self.extras.get("from_email")
            or option(root, "email", "from_email", "")
            or option(root, "smtp", "smtp_mail_from", "")
            or (login if "@" in login else "nbflow@localhost")
        )

    def send_email_smtp(
        self,
        *,
        to: Addresses,
        subject: str | None = None,
        html_content: str | None = None,
        from_email: str | None = None,
        files: Iterable[str | Path] | None = None,
        dryrun: bool = False,
        cc: Addresses = None,
        bcc: Addresses = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        custom_headers: dict[str, Any] | None = None,
    ) -> None:
        """Sends one message, with the project's secrets masked in its subject and text."""
        from email.message import EmailMessage
        from email.policy import SMTP
        from email.utils import formatdate, make_msgid

        sender, masker = from_email or self.from_email, known_secrets()
        headers = {"From": sender, "To": _listed(to), "Cc": _listed(cc), "Bcc": _listed(bcc)}
        if not (headers["To"] or headers["Cc"] or headers["Bcc"]):
            raise InputError("The email has nobody to go to.")
        headers |= {"Subject": masker.mask(subject or ""), "Date": formatdate(localtime=True)}
        headers |= {"Message-ID": make_msgid(domain="nbflow"), **(custom_headers or {})}
        message = EmailMessage(SMTP.clone(cte_type="7bit"))
        for name, value in headers.items():
            if value:
                message[name] = " ".join(str(value).splitlines())  # A break would start a header.
        html = masker.mask(html_content or "")
        message.set_content(html, "html", mime_charset)
        paths = map(Path, [files] if isinstance(files, str | Path) else files or ())
        for path in sorted(paths, key=lambda path: f"cid:{path.name}" not in html):
            _attach(message, path, is_shown=f"cid:{path.name}" in html)
        if message.get_content_type() == "multipart/mixed":
            message.set_type(f"multipart/{mime_subtype}")
        if not dryrun:
            self._send(message)

    def _send(self, message: Any) -> None:
        with self.naming(), closing(self._session()) as server:
            refused = server.send_message(message)
            with suppress(OSError):  # It has been accepted; a retry would send it twice.
                server.quit()
        if refused:
            raise SomeRefused(
                f"The server of connection {self.smtp_conn_id!r} refused {', '.join(refused)}. "
                "The others got the email."
            )


def _sign_in(server: Any, login: str, password: str) -> None:
    if (login + password).isascii():
        server.login(login, password)
        return
    from smtplib import SMTPAuthenticationError

    # smtplib takes only ASCII, though the mechanism PLAIN is defined for UTF-8.
    server.ehlo_or_helo_if_needed()
    proof = b64encode(f"\0{login}\0{password}".encode()).decode()
    code, reply = server.docmd("AUTH", f"PLAIN {proof}")
    if code != 235:
        raise SMTPAuthenticationError(code, reply)


class SomeRefused(AirflowFailException):
    """Not retried, as that would send the others a second copy."""


def _listed(addresses: Addresses) -> str:
    from email.utils import formataddr, getaddresses

    texts = [addresses] if isinstance(addresses, str) else list(addresses or ())
    # Split at commas and semicolons, but not inside a quoted name.
    parts = [part for text in texts for part in re.findall(r'(?:"[^"]*"|[^,;])+', text)]
    found = []
    for part in filter(None, map(str.strip, parts)):
        parsed = getaddresses([part])
        if len(parsed) != 1 or not re.fullmatch(r"[^@\s]+@[^@\s]+", parsed[0][1]) or "\n" in part:
            raise InputError(f"{part!r} isn't an email address.")
        found.append(formataddr(parsed[0]))
    return ", ".join(found)


def _attach(message: Any, path: Path, is_shown: bool) -> None:
    """A picture that the text shows, by `cid:` and its name, goes with the text."""
    import mimetypes

    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't attach {path}: {error.strerror}.") from None
    kind, packing = mimetypes.guess_type(path)
    if not kind or packing or kind.startswith("message/"):
        kind = "application/octet-stream"
    add = message.add_related if is_shown else message.add_attachment
    add(
        content,
        *kind.split("/"),
        filename=path.name,
        cid=f"<{path.name}>",
        disposition="inline" if is_shown else "attachment",
    )


def send_email(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str | Path] | None = None,
    dryrun: bool = False,
    cc: Addresses = None,
    bcc: Addresses = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    **options: Any,
) -> None:
    conn_id = conn_id or option(bridge.project().root, "email", "email_conn_id", "")
    SmtpHook(conn_id).send_email_smtp(
        to=to,
        subject=subject,
        html_content=html_content,
        files=files,
        dryrun=dryrun,
        cc=cc,
        bcc=bcc,
        mime_subtype=mime_subtype,
        mime_charset=mime_charset,
        **options,
    )


def _send_fields(owner: Any, conn_id: str | None) -> None:
    send_email(conn_id=conn_id, **{name: getattr(owner, name) for name in _FIELDS})


class EmailOperator(BaseOperator):
    template_fields: Sequence[str] = (*_FIELDS, "conn_id")
    template_ext = (".html",)

    def __init__(
        self,
        *,
        to: Addresses,
        subject: str | None = None,
        html_content: str | None = None,
        from_email: str | None = None,
        files: list[Any] | None = None,
        cc: Addresses = None,
        bcc: Addresses = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        given = locals()
        super().__init__(**kwargs)
        vars(self).update({name: given[name] for name in _FIELDS})
        self.conn_id = conn_id
        if isinstance(files, list):  # As text, `report.html` would name a template to read.
            self.files = [Path(each) if isinstance(each, str) else each for each in files]

    def execute(self, context: Context) -> None:
        _send_fields(self, self.conn_id)


class SmtpNotifier(BaseNotifier):
    """Takes what `EmailOperator` does. By default it says which task ended, and how."""

    template_fields = (*_FIELDS, "smtp_conn_id")

    def __init__(
        self,
        to: Addresses,
        from_email: str | None = None,
        subject: str | None = None,
        html_content: str | None = None,
        *,
        smtp_conn_id: str | None = None,
        template: str | None = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        **others: Any,
    ) -> None:
        super().__init__()
        vars(self).update({name: others.pop(name, None) for name in _FIELDS})
        refuse(self, **others)
        summary = "{{ dag.dag_id }}{% if ti %}.{{ ti.task_id }}: {{ ti.state }}{% endif %}"
        details = f"<p>{summary}</p><pre>{{{{ exception | default('', true) | e }}}}</pre>"
        text = Path(template).read_text(encoding="utf-8-sig") if template else html_content
        self.subject, self.html_content = subject or summary, text or details
        self.to, self.from_email, self.smtp_conn_id = to, from_email, smtp_conn_id
        self.mime_subtype, self.mime_charset = mime_subtype, mime_charset

    def notify(self, context: Any) -> None:
        _send_fields(self, self.smtp_conn_id)


send_smtp_notification = SmtpNotifier
