"""The words that say what a row or a column is. All are matched in lower case, except units."""

import re

COMMENT = re.compile(r"(?:#+|//|%+|!|;)\s*")

SUMMARY = re.compile(
    r"(?:(?:grand|overall|sub|column|class)[- ]?)?"
    r"(?:total(?:s|e|t|es)?|totaal|sums?|summ[ea]|somm[ea]|so?uma|soma|gesamt|razem|toplam|итого|всего|сумма"
    r"|averages?|avg|means?|median|mittel(?:werte?)?|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|medelvärde"
    r"|gennemsnit|gjennomsnitt|keskiarvo|średnia|průměr|átlag|ortalama|среднее|合计|合計|总计|平均[值値]?|평균|합계|[σ∑]"
    r"|st(?:d|andard)?[. _]*(?:dev|deviation|err|error)|standardabweichung|[eé]cart[- ]type|variance)"
    r"(?: (?:values?|of .*))?\.?(?: ?\(.*\))? ?[:=]?"
)
FIT_RESULT = re.compile(r"(?:slope|gradient|(?:y-)?intercept|r\^?[2²]|checksum)(?: ?\(.*)?|end of .*")
# These also label ordinary rows: N is nitrogen and Std a standard.
MAYBE_SUMMARY = re.compile(
    r"(?:% ?)?(?:min|max|minimum|maximum|range|count|n|s\.?d|s\.?e\.?m?|std|rsd|cv|var|r|error|uncertainty|deviation"
    r"|points|rows|end\b.*|(?:mean|average|avg\.?|total) .*)\.?(?: ?[(%].*)?"
)

LABEL_NAME = re.compile(
    r"(?:.*[ _-])?(?:id|no\.?|nr\.?|#|name|label|code|sample|specimen|probe|group|well|class|type|category"
    r"|treatment|condition|batch|lot|run|trial|subject|patient|site|station|tube|vial|ticket|serial)"
)

_SYMBOL = (
    r"(?:[fpnuµμmcdhkMG]?(?:m|s|g|l|L|V|A|N|J|W|K|M|Hz|Pa|bar|mol|eV|[ΩΩ]|[oO]hms?|cal|Gy|Sv|Bq|Torr|AU|Da|Nm|Wh|Ah)"
    r"|[mµμnp][FTHCS]|[°º]\s?[CF]?|℃|[dD]eg ?[CF]?|%|Å|Oe|emu|R[FL]U|OD|NTU|mmHg|dBm"
    r"|(?i:sec|min|h|hrs?|rad|rpm|pp[mb]|db|psi|atm|a\.?u\.?|arb\.?(?: u\.?| units?)?|cp[sm]|lbs?|ft|in|lu?x"
    r"|(?:milli|centi|kilo)?(?:second|minute|hour|day|volt|amp|ampere|count|gram|newton|joule|degree|met(?:er|re))s?)"
    r"|C|1|-)(?:\^?-?\d|[²³]|⁻[¹²³])?"
)
UNIT = re.compile(rf"\(.*\)|\[.*\]|{_SYMBOL}(?:[/·* ]{_SYMBOL}){{0,4}}")


def may_be_summary(text: str) -> bool:
    return bool(SUMMARY.fullmatch(text) or FIT_RESULT.fullmatch(text) or MAYBE_SUMMARY.fullmatch(text))
