"""The work behind `modelviz report`: its config, its budgets, its pages and its folder."""
