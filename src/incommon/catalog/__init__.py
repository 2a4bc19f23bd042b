"""What is stored under the root: its layout, records, versions, snapshots and their lifecycle."""
