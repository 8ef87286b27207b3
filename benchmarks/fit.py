"""One default Maxent fit with 10,000 background rows, beside elapid and maxnet, on a spread of NCEAS species."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd
from harness import ROOT, peer, table, timed

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.threads import single_threaded_blas
from qgis_sdm.methods.maxent import MAXENT
from qgis_sdm.model.model import fit_model
from support import nceas_species

rows = []
for region in ("AWT", "NZ", "SWI"):
    ranked = sorted(nceas_species(region), key=lambda species: species[1].presence.sum())
    for name, samples in (ranked[len(ranked) // 4], ranked[3 * len(ranked) // 4]):
        with single_threaded_blas():
            ours = timed(partial(fit_model, samples, MAXENT, {}, 0, Feedback()), 3)
        categorical = [variable.name for variable in samples.variables if variable.categorical]
        with tempfile.TemporaryDirectory() as folder:
            values = pd.DataFrame(samples.values, columns=samples.names)
            values.insert(0, "pa", samples.presence.astype(int))
            values.to_csv(f"{folder}/table.csv", index=False)
            elapid, maxnet = (
                float(
                    peer(
                        program, ROOT / "benchmarks/peers" / script, f"{folder}/table.csv", *categorical
                    ).output.split()[-1]
                )
                for program, script in (("python", "elapid_fit.py"), ("Rscript", "maxnet_fit.R"))
            )
        rows.append([name, int(samples.presence.sum()), ours, elapid, maxnet, elapid / ours, maxnet / ours])
rows.append(["median", int(np.median([row[1] for row in rows])), *np.median([row[2:] for row in rows], axis=0)])
table(["species", "records", "ours (s)", "elapid (s)", "maxnet (s)", "× elapid", "× maxnet"], rows, "fit")
