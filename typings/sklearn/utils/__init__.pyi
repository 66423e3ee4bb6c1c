class InputTags:
    allow_nan: bool
    two_d_array: bool
    three_d_array: bool

class TransformerTags:
    def __init__(self, *, preserves_dtype: list[str]) -> None: ...

class Tags:
    input_tags: InputTags
    transformer_tags: TransformerTags | None
