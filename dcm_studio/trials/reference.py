"""The designs and mean accuracies in Table 1 of Janssen et al. 2022, CPT Pharmacometrics Syst Pharmacol 11:934."""

import pandas as pd

DESIGNS = {
    "extensive": (0.5, 4, 12, 24, 36, 48),
    "routine": (4, 24, 48),
    "limited": (8, 30),
    "extremely limited": (24,),
}
SIZES = (120, 60, 20)

# For each size: train, test.
_ACCURACY = {
    "paper-standard": {
        "extensive": ((99.0, 99.1), (93.3, 93.0), (89.5, 84.4)),
        "routine": ((65.2, 65.3), (60.7, 59.5), (58.2, 59.1)),
        "limited": ((75.9, 76.1), (72.4, 73.6), (66.8, 61.2)),
        "extremely limited": ((28.6, 28.9), (29.2, 29.4), (29.6, 32.2)),
    },
    "paper": {
        "extensive": ((99.6, 99.4), (98.9, 97.9), (92.8, 88.7)),
        "routine": ((97.8, 97.8), (96.0, 94.8), (96.3, 90.1)),
        "limited": ((90.8, 90.3), (81.4, 83.0), (77.7, 76.5)),
        "extremely limited": ((76.2, 76.0), (66.8, 65.2), (73.7, 72.9)),
    },
}
PUBLISHED = pd.DataFrame(
    [
        (design, n, preset, *pair)
        for preset, designs in _ACCURACY.items()
        for design, pairs in designs.items()
        for n, pair in zip(SIZES, pairs, strict=True)
    ],
    columns=["design", "n", "preset", "published_train", "published_test"],
)
