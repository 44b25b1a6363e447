"""Prints new secrets for docker-compose.yaml, as the lines of a .env file."""

import base64
import secrets

for name in ("ADMIN_PASSWORD", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "S3_SECRET"):
    print(f"{name}={secrets.token_hex(16)}")
for name in ("API_SECRET", "JWT_SECRET"):
    print(f"{name}={secrets.token_hex(32)}")
print(f"FERNET_KEY={base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()}")
