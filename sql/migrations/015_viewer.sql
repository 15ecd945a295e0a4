-- Who added records to a dataset, where the caller says so: the viewer in Snowsight acts for many people.
ALTER TABLE <% ctx.env.home %>.DATASET_VERSIONS ADD COLUMN IF NOT EXISTS ADDED_BY VARCHAR;

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 15, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 15);
