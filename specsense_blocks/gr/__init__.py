"""GNU Radio blocks and flowgraphs. Nothing else in specsense imports gnuradio."""

import os

# GNU Radio logs to standard output by default, where records may be going.
os.environ.setdefault("GR_CONF_LOG_LOG_FILE", "stderr")
