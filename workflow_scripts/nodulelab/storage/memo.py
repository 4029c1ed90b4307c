"""Lets a job take over the part of its last run's work whose data have not changed.

Snakemake reruns every job that follows a saved sheet. A key is a digest of all the data that one result came from,
so equal keys mean equal results. The job's code and libraries are part of every key.
"""

import hashlib
import io
import json
import zipfile
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodulelab.storage.earlier import ABOUT, about, earlier, link

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

KEY, BYTES = "memo_key", "base64"

type Rows = np.ndarray | slice


class Unchanged(Exception):
    """The job's outputs are back in place."""


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return {BYTES: b64encode(value).decode()}
    if hasattr(value, "columns"):
        from pandas.util import hash_pandas_object

        return [list(value.columns), hash_pandas_object(value, index=False).to_numpy().tobytes()]
    return value.tolist()


_as_text = json.JSONEncoder(default=_plain).encode
_from_text = json.JSONDecoder(object_hook=lambda found: b64decode(found[BYTES]) if BYTES in found else found).decode


def digest(*parts: Any) -> str:
    """Of whatever JSON holds, and of bytes, small arrays and tables."""
    return hashlib.sha256(_as_text(parts).encode()).hexdigest()[:32]


class Memo:
    """Without a `path` it remembers nothing. `what` names a kind of result, with the settings that shape it.

    The memos beside its own count too, since a scan may move from one shard to another.
    """

    def __init__(
        self, path: Path | None = None, code: Any = None, settings: Any = None, outputs: Sequence[str] = ()
    ) -> None:
        self.path, self.code, self.settings, self.outputs = path, code, settings, list(outputs)
        self._key: str | None = None
        self._tables: dict[str, list[pd.DataFrame]] = {}

    def stop_if_unchanged(self, *data: Any) -> None:
        """If its settings and these data are as last time, puts the job's outputs back and raises `Unchanged`."""
        self._key = digest(self.code, self.settings, self.outputs, data)
        if self.path and about(earlier(self.path)).get("key") == self._key:
            for path in [*map(Path, self.outputs), self.path]:
                link(earlier(path), path)
            raise Unchanged

    def _known(self, what: Any, keys: Sequence[str]) -> pd.DataFrame:
        """The earlier rows that have these keys, each key's from one memo."""
        import pandas as pd

        member, parts, wanted = digest(self.code, what), [], set(keys)
        for path in sorted(earlier(self.path).parent.glob("*.memo")) if self.path else ():
            with zipfile.ZipFile(path) as archive:
                if wanted and member in archive.namelist():
                    table = pd.read_parquet(io.BytesIO(archive.read(member)))
                    parts.append(table[table[KEY].isin(wanted)])
                    wanted -= set(parts[-1][KEY])
        return pd.concat([part for part in parts if len(part)] or [pd.DataFrame({KEY: []})], ignore_index=True)

    def _keep(self, what: Any, table: pd.DataFrame) -> None:
        parts = self._tables.setdefault(digest(self.code, what), [])
        parts.append(table[~table[KEY].isin([key for part in parts for key in part[KEY]])])

    def values(
        self,
        what: Any,
        keys: Sequence[str],
        compute: Callable[[list[int]], Sequence[Any]],
        still_holds: Callable[[Any], bool] = lambda _: True,
    ) -> list[Any]:
        """A value for each key, of the kinds that JSON holds, or bytes. `compute` gets the positions of new keys."""
        import pandas as pd

        if not self.path or not keys:
            return list(compute(list(range(len(keys))))) if keys else []
        known = self._known(what, keys).reindex(columns=[KEY, "value"])
        texts = {key: text for key, text in known.to_numpy().tolist() if still_holds(_from_text(text))}
        if new := [position for position, key in enumerate(keys) if key not in texts]:
            texts |= {keys[position]: _as_text(value) for position, value in zip(new, compute(new), strict=True)}
        self._keep(what, pd.DataFrame({KEY: list(texts), "value": list(texts.values())}))
        return [_from_text(texts[key]) for key in keys]

    def table(self, what: Any, keys: pd.Series, compute: Callable[[Rows], pd.DataFrame]) -> pd.DataFrame:
        """Any number of rows for each nodule, in the order of `keys`, whose index is the table's `nodule_id`."""
        import numpy as np
        import pandas as pd

        known = self._known(what, keys.tolist())
        if known.empty:
            table = compute(slice(None))
        else:
            new = np.flatnonzero(~keys.isin(known[KEY]))
            table = pd.concat([known.drop(columns=KEY), *([compute(new)] if len(new) else [])], ignore_index=True)
            order = np.argsort(keys.index.get_indexer(table["nodule_id"]), kind="stable")
            table = table.iloc[order].reset_index(drop=True)
        if self.path and len(table):
            self._keep(what, pd.concat([table, table["nodule_id"].map(keys).rename(KEY)], axis=1))
        return table

    def arrays(
        self, what: Any, keys: pd.Series, compute: Callable[[Rows], Mapping[str, np.ndarray]]
    ) -> Mapping[str, np.ndarray]:
        """For a job whose output is one .npz file, which serves as its own memo. Each array has a row for each key."""
        import numpy as np
        import pandas as pd

        self.stop_if_unchanged(keys.tolist())
        known = self._known(what, keys.tolist())
        self._keep(what, pd.DataFrame({KEY: keys.tolist(), "file": self.outputs[0], "row": range(len(keys))}))
        if known.empty:
            return compute(slice(None))
        arrays: dict[str, np.ndarray] = {}

        def fill(places: np.ndarray, source: Mapping[str, np.ndarray], rows: Rows) -> None:
            for name, values in source.items():
                whole = arrays.setdefault(name, np.empty((len(keys), *values.shape[1:]), values.dtype))
                # Ids may be longer here than in the first source.
                arrays[name] = whole.astype(np.promote_types(whole.dtype, values.dtype), copy=False)
                arrays[name][places] = values[rows]

        for file, rows in known.groupby("file"):
            with np.load(earlier(str(file))) as stored:
                fill(pd.Index(keys).get_indexer(pd.Index(rows[KEY])), stored, rows["row"].to_numpy())
        if len(new := np.flatnonzero(~keys.isin(known[KEY]))):
            fill(new, compute(new), slice(None))
        return arrays

    def save(self) -> None:
        """Only what this run has used or made. Call it once the outputs are complete."""
        if self.path and (self._key or self._tables):
            import pandas as pd

            self.path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(partial := self.path.with_suffix(".part"), "w") as archive:
                archive.writestr(ABOUT, json.dumps({"key": self._key, "outputs": self.outputs}))
                for member, parts in self._tables.items():
                    archive.writestr(member, pd.concat(parts, ignore_index=True).to_parquet())
            partial.replace(self.path)


FORGETFUL = Memo()
