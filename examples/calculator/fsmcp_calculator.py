"""A calculator whose running total lives in the caller's session, and so outlasts a restart."""

import math
import operator
from typing import Literal

from pydantic import Field

from fsmcp.wrapper import Adapter, Arguments, Call, Effect, ToolError, tool

OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}


class Step(Arguments):
    operation: Literal["add", "subtract", "multiply", "divide"] = Field(description="What to do to the total.")
    value: float = Field(allow_inf_nan=False, description="The other operand.")


@tool(Effect.SESSION, quick=True)
def calculate(call: Call, args: Step) -> str:
    """Apply one step to the running total, which starts at 0, and show the result."""
    if args.operation == "divide" and args.value == 0:
        raise ToolError("The total cannot be divided by 0, and is unchanged. Give another value.")
    result = OPERATIONS[args.operation](call.state.get("total", 0), args.value)
    if not math.isfinite(result):
        raise ToolError("The result is too large, so the total is unchanged. Give a smaller step.")
    call.remember({"total": result})
    return f"{result:.15g}"


@tool(Effect.READS, quick=True)
def total(call: Call, args: Arguments) -> str:
    """Show the running total."""
    return f"{call.state.get('total', 0):.15g}"


@tool(Effect.SESSION, idempotent=True, quick=True)
def clear(call: Call, args: Arguments) -> str:
    """Set the running total back to 0."""
    call.remember({})
    return "0"


class Calculator(Adapter):
    instructions = "A calculator with one running total for each session."
    tools = (calculate, total, clear)
