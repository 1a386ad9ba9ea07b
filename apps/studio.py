"""DCM Studio for `panel serve apps/studio.py`."""

from dcm_studio.app import Studio

Studio().servable(title="DCM Studio")
