CREATE TABLE public.harness_format (
    version integer NOT NULL
);
CREATE TABLE public.harness_messages (
    session_id text NOT NULL,
    "position" integer NOT NULL,
    message jsonb NOT NULL,
    signature text
);
CREATE TABLE public.harness_sessions (
    id text NOT NULL,
    revision text NOT NULL,
    state json NOT NULL,
    metadata json NOT NULL,
    memory json,
    seal text
);
INSERT INTO public.harness_format VALUES (1);
INSERT INTO public.harness_messages VALUES ('李明', 1, '{"role": "user", "content": "我叫李明"}', 'v1:ea27185da64c3cc848a853f64c88aad7490f663d33d4334eb781bcf63d2eee69');
INSERT INTO public.harness_messages VALUES ('李明', 2, '{"role": "assistant", "content": null, "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]}', 'v1:ae35c03763131cc4f0781038b898fa2d14e9c81a54903303fde6ce037c3af3db');
INSERT INTO public.harness_messages VALUES ('李明', 3, '{"role": "tool", "content": "ok", "tool_call_id": "call_1"}', 'v1:ea09f8cd4b0110c70f1a9db09ea25cb0fb8fa117623dd6662880580f595f8688');
INSERT INTO public.harness_messages VALUES ('李明', 4, '{"role": "assistant", "content": "Found it.", "reasoning_content": "Look first."}', 'v1:969aa4bc181e4b05292dd3075587c1586a688cbf30cf3a926d55fe9fe1fbc465');
INSERT INTO public.harness_messages VALUES ('李明', 5, '{"role": "user", "content": [{"text": "In parts.", "type": "text"}]}', 'v1:384d11c567e97ba25574591a2d315823f6f80688143ab862808806130fd45536');
INSERT INTO public.harness_messages VALUES ('李明', 6, '{"role": "assistant", "content": "Noted."}', 'v1:60e803ee9be2a51f281b2f6628d435e939d2c0b261333248d7f42d7b75f8031e');
INSERT INTO public.harness_messages VALUES ('李明', 7, '{"role": "user", "content": "Third."}', 'v1:fff368f5b88e6391a466bb9807440b09065e7f7eeda693993d48b9d591bca5d2');
INSERT INTO public.harness_messages VALUES ('李明', 8, '{"role": "assistant", "content": "Noted."}', 'v1:05ec573140036bd2d2f634a56933d5fbce193a871c014c7bbe3926cb96a91071');
INSERT INTO public.harness_messages VALUES ('李明', 9, '{"role": "user", "content": "Fourth."}', 'v1:5f7a9c3fd6c513444f771bf00337fd50d96c36be9685836c514e45a97f45956d');
INSERT INTO public.harness_messages VALUES ('李明', 10, '{"role": "assistant", "content": "Noted."}', 'v1:c3f4979a0800f1252e384e0da169f35ced997e2af984d97a2f7a99dcbbb3ee40');
INSERT INTO public.harness_sessions VALUES ('李明', '618ad5cb71e0f840622e34b4', '{"turns":4}', '{"plan":"pro"}', '{"start":6,"chosen_for":"8/None/","summary":"The user is 李明.","summarized":6,"version":1}', 'v1:0cd118a09825c24d609e2dd8325454c866c01c06a1e1c5e6b7605425e83965b8');
INSERT INTO public.harness_sessions VALUES ('empty', '97f2d43ffe368a629eb96545', '{}', '{}', NULL, NULL);
ALTER TABLE ONLY public.harness_messages
    ADD CONSTRAINT harness_messages_pkey PRIMARY KEY (session_id, "position");
ALTER TABLE ONLY public.harness_sessions
    ADD CONSTRAINT harness_sessions_pkey PRIMARY KEY (id);
