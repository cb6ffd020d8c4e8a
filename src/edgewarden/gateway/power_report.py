"""The motes' UDP report and its reply, for programs that send reports to a gateway."""

from edgewarden.detectors.sleep.readers.power_report import REPORT_BYTES, Reply, Report

__all__ = ["REPORT_BYTES", "Reply", "Report"]
