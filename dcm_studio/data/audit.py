"""What reading found: problems that stop it, and notices of rows that were left out, moved or reinterpreted."""

from html import escape
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict

from dcm_studio.errors import DCMError

LINES_SHOWN = 6


class Finding(BaseModel):
    """One problem or notice. `rule` is general and safe to share; `detail` and `subject` quote the data."""

    model_config = ConfigDict(frozen=True)

    level: Literal["problem", "notice"]
    rule: str
    detail: str = ""
    lines: tuple[int, ...] = ()
    subject: str | None = None

    @property
    def message(self) -> str:
        if not self.detail:
            return self.rule
        return f"{self.detail}. {self.rule}" if self.level == "problem" else f"{self.rule} {self.detail}."

    def where(self, word: str = "line") -> str:
        if not self.lines:
            return ""
        shown, hidden = ", ".join(map(str, self.lines[:LINES_SHOWN])), len(self.lines) - LINES_SHOWN
        return f"{word}{'s' * (len(self.lines) > 1)} {shown}" + (f" and {hidden:,} more" if hidden > 0 else "")


class Audit(BaseModel):
    """The findings of one reading, with the choices on offer for the next one."""

    model_config = ConfigDict(frozen=True)

    findings: tuple[Finding, ...] = ()
    columns: tuple[str, ...] = ()
    roles: dict[str, str] = {}  # role -> column, guessed or given
    endpoints: dict[str, int] = {}  # value -> number of samples
    endpoint: str | None = None
    asks: tuple[str, ...] = ()  # options of `read` that would settle a problem
    word: str = "line"  # a DataFrame has rows, counted from 1

    @property
    def problems(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level == "problem")

    @property
    def notices(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level == "notice")

    def describe(self, finding: Finding) -> str:
        """Return a finding as `line 41 (ID 7): AMT is -500. A dose must be positive.`"""
        where = finding.where(self.word) + (f" (ID {finding.subject})" if finding.subject else "")
        return f"{where}: {finding.message}" if where else finding.message

    def table(self, anonymous: bool = False) -> pd.DataFrame:
        """Return one row per finding, problems first. An anonymous table quotes no ID, date, name or value."""
        records = [
            (f.level, f.where(self.word), f.lines[0] if f.lines else None, len(f.lines), f.subject or "", f.message)
            for f in (self.anonymous() if anonymous else self).ordered()
        ]
        table = pd.DataFrame(records, columns=["level", "where", "line", "rows", "ID", "message"])
        return table.astype({"line": "Int64"}).drop(columns=["ID"] if anonymous else [])

    def ordered(self) -> tuple[Finding, ...]:
        return (*sorted(self.problems, key=lambda finding: finding.lines[:1]), *self.notices)

    def anonymous(self) -> "Audit":
        findings = tuple(f.model_copy(update={"detail": "", "subject": None}) for f in self.findings)
        return Audit(findings=findings, word=self.word)

    def __str__(self) -> str:
        lines = [("Notice: " if f.level == "notice" else "") + self.describe(f) for f in self.ordered()]
        return "\n".join(lines) or "Every row was read as it stands."

    def _repr_html_(self) -> str:
        return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in str(self).splitlines()) + "</ul>"


class DataError(DCMError):
    """A table that cannot be read. The text lists every problem; `audit` also holds the notices and choices."""

    def __init__(self, audit: Audit | str) -> None:
        self.audit = Audit(findings=(Finding(level="problem", rule=audit),)) if isinstance(audit, str) else audit
        super().__init__("\n".join(self.audit.describe(f) for f in self.audit.ordered() if f.level == "problem"))

    def __reduce__(self) -> tuple[type, tuple[Audit]]:
        return type(self), (self.audit,)
