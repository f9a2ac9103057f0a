"""Messages for people to read: the names of common tags, and the meanings of their values."""

from typing import NamedTuple

from exchange8.domain.errors import InputError
from exchange8.fix.dictionary import Dictionary
from exchange8.fix.message import parse, readable


def _table(text: str) -> dict[str, str]:
    entries = (entry.strip().partition(" ") for entry in text.split(","))
    return {key: words for key, _, words in entries}


TAG_NAMES = _table("""
    1 Account, 6 AvgPx, 7 BeginSeqNo, 8 BeginString, 9 BodyLength, 10 CheckSum, 11 ClOrdID,
    12 Commission, 13 CommType, 14 CumQty, 15 Currency, 16 EndSeqNo, 17 ExecID, 18 ExecInst,
    19 ExecRefID, 20 ExecTransType, 21 HandlInst, 22 SecurityIDSource, 29 LastCapacity, 30 LastMkt,
    31 LastPx, 32 LastQty, 34 MsgSeqNum, 35 MsgType, 36 NewSeqNo, 37 OrderID, 38 OrderQty,
    39 OrdStatus, 40 OrdType, 41 OrigClOrdID, 43 PossDupFlag, 44 Price, 45 RefSeqNum, 47 Rule80A,
    48 SecurityID, 49 SenderCompID, 50 SenderSubID, 52 SendingTime, 54 Side, 55 Symbol,
    56 TargetCompID, 57 TargetSubID, 58 Text, 59 TimeInForce, 60 TransactTime, 65 SymbolSfx,
    75 TradeDate, 76 ExecBroker, 95 RawDataLength, 96 RawData, 97 PossResend, 98 EncryptMethod,
    99 StopPx, 100 ExDestination, 102 CxlRejReason, 103 OrdRejReason, 108 HeartBtInt, 109 ClientID,
    110 MinQty, 111 MaxFloor, 112 TestReqID, 114 LocateReqd, 115 OnBehalfOfCompID,
    116 OnBehalfOfSubID, 122 OrigSendingTime, 123 GapFillFlag, 126 ExpireTime, 128 DeliverToCompID,
    129 DeliverToSubID, 141 ResetSeqNumFlag, 142 SenderLocationID, 143 TargetLocationID,
    146 NoRelatedSym, 148 Headline, 150 ExecType, 151 LeavesQty, 167 SecurityType,
    198 SecondaryOrderID, 207 SecurityExchange, 262 MDReqID, 263 SubscriptionRequestType,
    264 MarketDepth, 265 MDUpdateType, 267 NoMDEntryTypes, 268 NoMDEntries, 269 MDEntryType,
    270 MDEntryPx, 271 MDEntrySize, 278 MDEntryID, 279 MDUpdateAction, 281 MDReqRejReason,
    290 MDEntryPositionNo, 324 SecurityStatusReqID, 325 UnsolicitedIndicator,
    326 SecurityTradingStatus, 336 TradingSessionID, 354 EncodedTextLen, 355 EncodedText,
    369 LastMsgSeqNumProcessed, 371 RefTagID, 372 RefMsgType, 373 SessionRejectReason,
    375 ContraBroker, 378 ExecRestatementReason, 379 BusinessRejectRefID, 380 BusinessRejectReason,
    382 NoContraBrokers, 386 NoTradingSessions, 434 CxlRejResponseTo, 447 PartyIDSource,
    448 PartyID, 452 PartyRole, 453 NoPartyIDs, 528 OrderCapacity, 553 Username, 554 Password,
    789 NextExpectedMsgSeqNum, 790 OrdStatusReqID, 851 LastLiquidityInd, 925 NewPassword,
    152 CashOrderQty, 168 EffectiveTime, 202 StrikePrice, 210 MaxShow, 211 PegOffsetValue,
    388 DiscretionInst, 389 DiscretionOffsetValue, 432 ExpireDate, 461 CFICode, 847 TargetStrategy,
    9001 Strategy""")

TYPE_NAMES = _table("""
    0 Heartbeat, 1 TestRequest, 2 ResendRequest, 3 Reject, 4 SequenceReset, 5 Logout,
    8 ExecutionReport, 9 OrderCancelReject, A Logon, B News, D NewOrderSingle,
    F OrderCancelRequest, G OrderCancelReplaceRequest, H OrderStatusRequest, Q DontKnowTrade,
    V MarketDataRequest, W MarketDataSnapshotFullRefresh, X MarketDataIncrementalRefresh,
    Y MarketDataRequestReject, d SecurityDefinition, e SecurityStatusRequest, f SecurityStatus,
    h TradingSessionStatus, j BusinessMessageReject""")

_STANDINGS = """
    0 new, 3 done for day, 4 cancelled, 5 replaced, 6 pending cancel, 7 stopped, 8 rejected,
    9 suspended, A pending new, B calculated, C expired, E pending replace"""

_MEANINGS = {
    "13": _table("1 per share, 2 percentage, 3 absolute"),
    "20": _table("0 new, 1 cancel, 2 correct, 3 status"),
    "21": _table("1 automated, 2 automated with intervention allowed, 3 manual"),
    "35": TYPE_NAMES,
    "39": _table(f"{_STANDINGS}, 1 partially filled, 2 filled, D accepted for bidding"),
    "40": _table("""
        1 market, 2 limit, 3 stop, 4 stop limit, 5 market on close, B limit on close, P pegged"""),
    "54": _table("1 buy, 2 sell, 5 sell short, 6 sell short exempt"),
    "59": _table("""
        0 day, 1 good till cancel, 2 at the opening, 3 immediate or cancel, 4 fill or kill,
        6 good till date, 7 at the close"""),
    "102": _table("0 too late, 1 unknown order, 2 broker's option, 3 already pending"),
    "103": _table("""
        0 broker's option, 1 unknown symbol, 2 exchange closed, 3 exceeds limit, 4 too late,
        5 unknown order, 6 duplicate order, 8 stale order"""),
    "150": _table(f"""{_STANDINGS},
        1 partial fill, 2 fill, D restated, F trade, G trade correction, H trade cancel,
        I order status"""),
    "263": _table("0 snapshot, 1 subscribe, 2 unsubscribe"),
    "269": _table("0 bid, 1 offer, 2 trade"),
    "279": _table("0 new, 1 change, 2 delete"),
    "326": _table("1 opening delay, 2 halt, 3 resume, 17 ready to trade, 18 not available"),
    "372": TYPE_NAMES,
    "373": _table("""
        0 invalid tag number, 1 required tag missing, 2 tag not defined for this type,
        3 undefined tag, 4 tag without a value, 5 value out of range, 6 incorrect data format,
        9 CompID problem, 10 SendingTime accuracy problem, 11 invalid MsgType, 13 tag repeated,
        14 tag out of order, 15 group fields out of order, 16 incorrect group count"""),
    "380": _table("""
        0 other, 1 unknown id, 2 unknown security, 3 unsupported message type,
        4 application not available, 5 conditionally required field missing"""),
    "434": _table("1 cancel, 2 replace"),
    "851": _table("1 added, 2 removed, 3 routed out"),
}


class Described(NamedTuple):
    """One field, safe to print. A name or a meaning that is not known is empty."""

    tag: str
    name: str
    value: str
    meaning: str


def describe(raw: bytes, dictionary: Dictionary | None = None) -> list[Described]:
    """Every field in wire order. The venue's dictionary has the last word on what each means."""
    if (message := parse(raw)) is None:
        raise InputError("these bytes are not a FIX message")
    described = []
    for tag, value in message.pairs():
        name, meaning = TAG_NAMES.get(tag, ""), _MEANINGS.get(tag, {}).get(value, "")
        if dictionary:
            name = dictionary.name_of(tag) or name
            meaning = _in_words(dictionary.meaning_of(tag, value) or meaning)
        described.append(Described(tag, name, readable(value, len(value)), meaning))
    return described


def _in_words(description: str) -> str:
    return description.replace("_", " ").lower() if description.isupper() else description
