"""Output for people: terminal text, exported tables, the HTML report and overlay videos."""
