// The seeded set mirrors scopes. Whatever it does not permit is denied.

// A forbid beats every permit, so no policy below has to check the environment.
@id("own-environment-only")
forbid (principal, action, resource)
unless { principal.environment == resource || principal.scopes.contains("sentin8:sys:admin") };

@id("system-admin")
permit (principal, action, resource)
when { principal.scopes.contains("sentin8:sys:admin") };

@id("environment-admin")
permit (principal, action, resource)
when { principal.scopes.contains("sentin8:env:admin") };

@id("decide")
permit (principal, action == Action::"exchange8:sor:decide", resource)
when { principal.scopes.contains("exchange8:routing:write") };

@id("read-routes")
permit (principal, action == Action::"exchange8:sor:routes:read", resource)
when { principal.scopes.contains("exchange8:routing:read") };

@id("publish-quotes")
permit (principal, action == Action::"exchange8:sor:quotes:publish", resource)
when { principal.scopes.contains("exchange8:quotes:write") };

@id("read-quotes")
permit (principal, action == Action::"exchange8:sor:quotes:read", resource)
when { principal.scopes.contains("exchange8:quotes:read") };

@id("read-breaks")
permit (principal, action == Action::"exchange8:sor:breaks:read", resource)
when { principal.scopes.contains("exchange8:breaks:read") };

@id("read-admin")
permit (principal, action == Action::"exchange8:sor:admin:read", resource)
when { principal.scopes.contains("exchange8:sor:admin:read") };

@id("operate")
permit (principal, action == Action::"exchange8:sor:operate", resource)
when { principal.scopes.contains("exchange8:sor:operate") };

@id("read-metrics")
permit (principal, action == Action::"exchange8:sor:metrics:read", resource)
when { principal.scopes.contains("exchange8:metrics:read") };

@id("read-openapi")
permit (principal, action == Action::"exchange8:sor:openapi:read", resource)
unless { principal.roles.isEmpty() };
