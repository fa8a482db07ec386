"""The paper's metrics, its tables and the HTML report."""
