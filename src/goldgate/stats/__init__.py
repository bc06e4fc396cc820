"""Every statistic: intervals, paired tests and agreement, as functions of plain numbers."""
