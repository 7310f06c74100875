"""Winners: the question that each answers, which one reigns, and how a job looks it up."""
