"""When doses were given, and how long before each level."""

import numpy as np
import pandas as pd

from dcm_studio.data import Dataset


def given_doses(data: Dataset) -> pd.DataFrame:
    """The dose rows with every repeat up to the patient's next reset or last row written out. The index is the row."""
    episode = _episodes(data)
    last = data.rows.TIME.groupby(episode).transform("max")
    doses = data.doses.assign(episode=episode)
    fitting = ((last - doses.TIME) // doses.II.where(doses.II > 0)).reindex(doses.index).fillna(0)
    doses = doses.loc[doses.index.repeat(1 + np.minimum(doses.ADDL, fitting).astype(int))]
    repeat = doses.groupby(level=0).cumcount().to_numpy()
    return doses.assign(TIME=doses.TIME.to_numpy() + repeat * doses.II.to_numpy(), repeated=repeat > 0)


def time_after_dose(data: Dataset) -> pd.Series:
    """For each observation, the time since the latest dose began; NaN before the first. A repeat follows its trough."""
    doses = given_doses(data).query("AMT > 0 or RATE > 0")
    levels = data.observations.assign(episode=_episodes(data))[["episode", "TIME"]]
    given = doses[["episode", "TIME"]].assign(given=doses.TIME, order=np.where(doses.repeated, np.inf, doses.index))
    events = pd.concat([levels.assign(order=levels.index), given])
    # Rounded, because 3 × 0.1 is not 0.3.
    events = events.assign(moment=events.TIME.round(9)).sort_values(["episode", "moment", "order"])
    return (events.TIME - events.groupby("episode").given.ffill().to_numpy()).round(9).loc[levels.index]


def _episodes(data: Dataset) -> pd.Series:
    """Each row's stretch of one patient between resets."""
    return ((data.rows.SUBJECT.diff() != 0) | (data.rows.EVID >= 3)).cumsum()
