"""Wrong timestamps, in files and live feeds alike.

A record keeps its stated time unless the order of arrival contradicts it. Then it gets the time
at which it arrived. So a source with a wrong clock never moves the clock of the others.
"""

from edgewarden.timestamps.clock import Clock, Jump
from edgewarden.timestamps.files import Repaired, repair

__all__ = ["Clock", "Jump", "Repaired", "repair"]
