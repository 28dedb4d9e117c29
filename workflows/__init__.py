"""Jobs that span several packages: the assessment and its report, repair, the classroom and the doctor.

Nothing here parses arguments or prints.
"""

from .assessment.api import assess
from .assessment.result import Assessment
from .drafting import describe
from .hardening.api import harden
from .hardening.result import Fix, HardenResult, Unchecked
from .report.page import write_report

__all__ = ["Assessment", "Fix", "HardenResult", "Unchecked", "assess", "describe", "harden", "write_report"]
