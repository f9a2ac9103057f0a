"""A small dictionary, as a venue might write one. Each field is named after its tag."""

TYPES = {
    "STRING": "8 10 11 35 49 55 56 58 448 523",
    "LENGTH": "9 93",
    "DATA": "89",
    "SEQNUM": "34",
    "UTCTIMESTAMP": "52",
    "PRICE": "31",
    "NUMINGROUP": "453 802",
    "BOOLEAN": "114",
    "LOCALMKTDATE": "75",
    "MONTHYEAR": "200",
    "UTCTIMEONLY": "273",
    "QTY": "38",
}
ENUMS = {"54": ("CHAR", "12"), "18": ("MULTIPLEVALUESTRING", "1G"), "452": ("INT", "13")}


def members(tags):
    """A star marks one that is required."""
    return "".join(
        f"<field name='T{tag.rstrip('*')}' required='{'Y' if '*' in tag else 'N'}'/>"
        for tag in tags.split()
    )


def _field(tag, kind, values=""):
    listed = "".join(f"<value enum='{value}' description='IS_{value}'/>" for value in values)
    return f"<field number='{tag}' name='T{tag}' type='{kind}'>{listed}</field>"


XML = f"""<fix major='4' minor='4'>
<header>{members("8* 9* 35* 49* 56* 34* 52*")}</header>
<trailer>{members("93 89 10*")}</trailer>
<messages>
  <message name='Report' msgtype='8'>
    {members("11* 54 18 31 114 75 200 273 58")}
    <component name='Instrument' required='N'/><component name='Parties' required='Y'/>
  </message>
  <message name='Book' msgtype='W'><component name='Instrument' required='Y'/></message>
</messages>
<components>
  <component name='Instrument'>{members("55*")}</component>
  <component name='Parties'><group name='T453' required='N'>
    {members("448 452* 58")}<group name='T802' required='N'>{members("523")}</group>
  </group></component>
</components>
<fields>
  {"".join(_field(tag, kind) for kind, tags in TYPES.items() for tag in tags.split())}
  {"".join(_field(tag, *terms) for tag, terms in ENUMS.items())}
</fields>
</fix>""".encode()
