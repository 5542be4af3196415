from maestro_runtime.api import ToolResult as ToolResult
