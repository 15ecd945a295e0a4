-- What a migration cannot do itself, since it needs this release's functions. With nothing left to do, it only reads.
CALL <% ctx.env.home %>.ASSIGN_CASES();
