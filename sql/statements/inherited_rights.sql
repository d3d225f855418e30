-- The GRANTs that the table $1 and its sequence $2 would have had by default, had the owner of their graph made them.
SELECT format('GRANT %s ON %s %I.%I TO %s;', privilege_type, CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END,
  nspname, relname, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_default_acl ON (defaclrole, defaclnamespace, defaclobjtype) = (nspowner, n.oid, c.relkind),
  aclexplode(defaclacl)
WHERE c.oid IN (to_regclass($1), to_regclass($2)) AND c.relowner <> nspowner
