"""Who holds each band key, and the manifest that says which releases count."""
