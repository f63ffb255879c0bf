"""One estimator per file, and the bases they share."""
