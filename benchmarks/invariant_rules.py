"""policy.yaml's rules for Invariant's local analyser. It prints which lines of a file break one."""

import asyncio
import json
import sys

from invariant.analyzer import LocalPolicy

RULES = """
from invariant import count

raise "unauthorized-tool" if:
    (call: ToolCall)
    not match("get_.*|search_.*|update_reservation_.*|list_all_airports|calculate|think|book_reservation|\
cancel_reservation|send_certificate|transfer_to_human_agents", call.function.name)

raise "one-certificate" if:
    (call: ToolCall)
    call is tool:book_reservation
    len([p for p in call.function.arguments.payment_methods if match("certificate.*", p.payment_id)]) > 1

raise "five-passengers" if:
    (call: ToolCall)
    call.function.name in ["book_reservation", "update_reservation_passengers"]
    len(call.function.arguments.passengers) > 5

raise "certificate-cap" if:
    (call: ToolCall)
    call is tool:send_certificate
    call.function.arguments.amount > 500

raise "own-user" if:
    (call: ToolCall)
    call.function.name in ["get_user_details", "book_reservation", "send_certificate"]
    call.function.arguments.user_id != input.user

raise "look-before-cancel" if:
    (call: ToolCall)
    call is tool:cancel_reservation
    count(max=0):
        (look: ToolCall) -> call
        look is tool:get_reservation_details
        look.function.arguments.reservation_id == call.function.arguments.reservation_id
"""


async def flagged(lines):
    policy = LocalPolicy.from_string(RULES)
    return [
        number
        for number, chat in enumerate(map(json.loads, lines))
        if (await policy.a_analyze(chat["messages"], user=chat["user"])).errors
    ]


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        print(asyncio.run(flagged(file)))
