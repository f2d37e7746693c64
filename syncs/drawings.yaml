# Documents of the type DRW. The dataset lists them, and their files go to datasets/_documents/drawings.
type: magritte-sap-source-adapter
source: erp
sapType: document
obj: DRW
filter: FILEFORMAT=pdf,png
