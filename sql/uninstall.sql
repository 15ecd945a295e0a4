-- Removes the schema with all that is in it: runs, scores, tasks and the viewer. The database stays.

DROP SCHEMA IF EXISTS <% ctx.env.home %>;
DROP DATABASE ROLE IF EXISTS <% ctx.env.home %>_USER;
DROP DATABASE ROLE IF EXISTS <% ctx.env.home %>_READER;
