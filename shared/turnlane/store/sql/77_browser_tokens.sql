-- A token can be minted before its session exists, so no foreign key ties the two. A page left open must
-- neither bring an erased session back nor read the next one with that id.
CREATE OR REPLACE FUNCTION forget_tokens() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM browser_tokens WHERE tenant = OLD.tenant AND scope = OLD.scope AND session_id = OLD.id;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER session_erased AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION forget_tokens();
