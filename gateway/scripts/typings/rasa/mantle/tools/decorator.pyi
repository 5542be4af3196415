from maestro_runtime.api import ToolContext as ToolContext
from maestro_runtime.api import tool as tool
