"""Jobs that span several packages: the assessment and its report, the classroom and the doctor.

Nothing here parses arguments or prints.
"""

from .assessment.api import assess
from .assessment.result import Assessment
from .drafting import describe
from .report.page import write_report

__all__ = ["Assessment", "assess", "describe", "write_report"]
