from hypothesis import strategies as st

KEYWORDS = st.sampled_from(
    [
        *("type", "properties", "required", "items", "enum", "const", "anyOf", "oneOf", "allOf", "not", "$ref"),
        *("$defs", "minimum", "maxLength", "pattern", "additionalProperties", "description", "a"),
    ]
)
WORDS = st.sampled_from(["string", "object", "integer", "null", "a", "#", "#/$defs/a", "#/anyOf/0", "("])


def json_values(text=WORDS, keys=None):
    leaves = st.none() | st.booleans() | st.integers(-2, 200) | text
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text if keys is None else keys, inner, max_size=3),
        max_leaves=8,
    )


odd_schemas = st.dictionaries(KEYWORDS, json_values(keys=KEYWORDS), max_size=4)
