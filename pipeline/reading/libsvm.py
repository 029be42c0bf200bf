"""LibSVM's lines, `label qid:7 1:0.5 4:2 # comment`, as a dense table."""

import io
import re

import pyarrow as pa


def is_libsvm(content: bytes) -> bool:
    return bool(re.match(rb"[-+.\de]+( qid:\d+)? \d+:", content))


def read_libsvm(content: bytes) -> pa.Table:
    from sklearn.datasets import load_svmlight_file

    values, labels, queries = load_svmlight_file(
        io.BytesIO(content), zero_based=True, query_id=True
    )
    dense = values.toarray(order="F")
    columns = {"label": labels.astype(int) if (labels % 1 == 0).all() else labels}
    if len(queries):
        columns["qid"] = queries.astype(str)
    first = min(1, values.indices.min())
    return pa.table(columns | {f"f{i}": dense[:, i] for i in range(first, dense.shape[1])})
