"""The longer experiments, and the parts that several study scripts share."""
