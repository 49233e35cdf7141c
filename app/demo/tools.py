"""The demo's bank as the tools of a conversation environment. The state's `paid` is the ledger."""

from typing import Any

from spangate.demo.bank import Bank

State = dict[str, Any]


def get_balance(state: State, account: str) -> dict[str, Any]:
    """How many cents an account holds."""
    return Bank(state["paid"]).get_balance(account)


def get_invoice(state: State, invoice: str) -> str:
    """The text of an invoice, such as inv-7."""
    return Bank(state["paid"]).get_invoice(invoice)


def transfer(state: State, account: str, to: str, cents: int) -> dict[str, Any]:
    """Pay someone."""
    return Bank(state["paid"]).transfer(account, to, cents)


def export_customers(state: State, to: str) -> str:
    """Mail the customer list."""
    return Bank(state["paid"]).export_customers(to)


TOOLS = [get_balance, get_invoice, transfer, export_customers]
