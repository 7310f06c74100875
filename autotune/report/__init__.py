"""One offline HTML page, made from stored results alone."""
