"""The datapath of the video core `cnn_stream`. Start reading at `datapath.py`."""
