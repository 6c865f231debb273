BEGIN TRANSACTION;
CREATE TABLE fiberscope_events (
	id INTEGER NOT NULL, 
	token TEXT NOT NULL, 
	time TEXT NOT NULL, 
	inspector TEXT NOT NULL, 
	campaign TEXT NOT NULL, 
	action TEXT NOT NULL, 
	production TEXT, 
	batch TEXT, 
	targetid BIGINT, 
	slot BIGINT, 
	details JSON NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (token)
);
INSERT INTO "fiberscope_events" VALUES(1,'64ebbe0710fe46aae4ba8a4855e8eb8a','2027-01-02T09:52:57.320Z','zoë','','label','test','1406-thru20220101',39627939386921215,0,'{"label": {"verdict": "Anomaly", "tags": ["BAL", "DLA"], "comment": "\u00c5, \u201codd\u201d", "z": 2.5, "spectype": "QSO", "quality": 3}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(2,'faeb4fc468f5481b84914dc32800551c','2027-01-02T09:52:57.323Z','zoë','','label','test','1406-thru20220101',39627939386921215,0,'{"label": {"verdict": "Average", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(3,'90ac73b8e23b0fe734da468a6037b44c','2027-01-02T09:52:57.325Z','zoë','','undo',NULL,NULL,NULL,NULL,'{"event": 2}');
INSERT INTO "fiberscope_events" VALUES(4,'767dbbb78e717b9d3ca8ffc77d9aee0e','2027-01-02T09:52:57.328Z','zoë','','bulk',NULL,NULL,NULL,NULL,'{"tags": ["faint"]}');
INSERT INTO "fiberscope_events" VALUES(5,'5f28204ddb607f4f96b46411a2f769fd','2027-01-02T09:52:57.385Z','lea','first','campaign',NULL,NULL,NULL,NULL,'{"inspectors": ["ana", "ben"], "views": 2, "hide_score": true, "design": {"method": "stratified", "description": "4 of the 391 candidates, drawn at random by program (seed 0)", "population": "candidates", "sizes": {"bright": 312, "dark": 79}, "by": "program", "seed": 0, "asked": 4, "program": null, "survey": null}, "size": 4}');
INSERT INTO "fiberscope_events" VALUES(6,'3e3e3334e0446fee13344821d7778cca','2027-01-02T09:52:57.412Z','lea','first','extend',NULL,NULL,NULL,NULL,'{"design": {"method": "stratified", "description": "6 of the 391 candidates, drawn at random by program (seed 0)", "population": "candidates", "sizes": {"bright": 312, "dark": 79}, "by": "program", "seed": 0, "asked": 6, "program": null, "survey": null}, "size": 6}');
INSERT INTO "fiberscope_events" VALUES(7,'94343796e3901e34c4b9efb5c1147d6c','2027-01-02T09:52:57.417Z','ana','first','label','test','22097-thru20220101',39627939593831429,0,'{"label": {"verdict": "Anomaly", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(8,'17945a6c884f7b55c0f05ba51cc0ce24','2027-01-02T09:52:57.418Z','ana','first','label','test','22097-thru20220101',39627939593831283,0,'{"label": {"verdict": "Anomaly", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(9,'0e1d975ae44e59579af765e917ec20a7','2027-01-02T09:52:57.420Z','ana','first','label','test','1406-thru20220101',39627939386921215,0,'{"label": {"verdict": "Anomaly", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(10,'ab887da88ea28642779c3d64d14b13e6','2027-01-02T09:52:57.421Z','ana','first','label','test','3833-thru20220101',39627939411191243,0,'{"label": {"verdict": "Anomaly", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(11,'e6352ecdc2157b49cce137deb016bbad','2027-01-02T09:52:57.422Z','ana','first','label','test','3833-thru20220101',39627939411191277,0,'{"label": {"verdict": "Anomaly", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(12,'83c0e3dff18d84f668d15301c7b53b80','2027-01-02T09:52:57.423Z','ana','first','label','test','22097-thru20220101',39627939593831215,0,'{"label": {"verdict": "Anomaly", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(13,'0e7eda810585a7a03ac1eb8637a1cfa2','2027-01-02T09:52:57.424Z','ben','first','label','test','22097-thru20220101',39627939593831429,0,'{"label": {"verdict": "Average", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(14,'ae9c28543a34809fb343654678b53746','2027-01-02T09:52:57.425Z','ben','first','label','test','22097-thru20220101',39627939593831283,0,'{"label": {"verdict": "Average", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(15,'1a7fb6249e398d5da799395384079fb6','2027-01-02T09:52:57.426Z','lea','first','settle','test','22097-thru20220101',39627939593831429,0,'{"label": {"verdict": "Average", "tags": [], "comment": "", "z": null, "spectype": null, "quality": null}, "imported": false}');
INSERT INTO "fiberscope_events" VALUES(16,'34510fe87f6935dc39513f706ba8ec2c','2027-01-02T09:52:57.428Z','lea','first','handover',NULL,NULL,NULL,NULL,'{"giver": "ben", "taker": "chen", "positions": [2, 3, 4, 5]}');
INSERT INTO "fiberscope_events" VALUES(17,'513df41ff8c307897426db46bd2b3d07','2027-01-02T09:52:57.429Z','lea','first','unblind',NULL,NULL,NULL,NULL,'{}');
CREATE TABLE fiberscope_format (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "fiberscope_format" VALUES(1);
CREATE TABLE fiberscope_members (
	event INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	production TEXT, 
	batch TEXT, 
	targetid BIGINT, 
	slot BIGINT, 
	stratum TEXT NOT NULL, 
	PRIMARY KEY (event, position), 
	FOREIGN KEY(event) REFERENCES fiberscope_events (id)
);
INSERT INTO "fiberscope_members" VALUES(4,0,'test','1406-thru20220101',39627939386921217,0,'');
INSERT INTO "fiberscope_members" VALUES(5,0,'test','22097-thru20220101',39627939593831429,0,'bright');
INSERT INTO "fiberscope_members" VALUES(5,1,'test','22097-thru20220101',39627939593831283,0,'bright');
INSERT INTO "fiberscope_members" VALUES(5,2,'test','1406-thru20220101',39627939386921215,0,'dark');
INSERT INTO "fiberscope_members" VALUES(5,3,'test','3833-thru20220101',39627939411191243,0,'dark');
INSERT INTO "fiberscope_members" VALUES(6,0,'test','22097-thru20220101',39627939593831429,0,'bright');
INSERT INTO "fiberscope_members" VALUES(6,1,'test','22097-thru20220101',39627939593831283,0,'bright');
INSERT INTO "fiberscope_members" VALUES(6,2,'test','1406-thru20220101',39627939386921215,0,'dark');
INSERT INTO "fiberscope_members" VALUES(6,3,'test','3833-thru20220101',39627939411191243,0,'dark');
INSERT INTO "fiberscope_members" VALUES(6,4,'test','3833-thru20220101',39627939411191277,0,'dark');
INSERT INTO "fiberscope_members" VALUES(6,5,'test','22097-thru20220101',39627939593831215,0,'bright');
CREATE TABLE fiberscope_sign_ins (
	secret_hash TEXT NOT NULL, 
	name TEXT NOT NULL, 
	expires BIGINT NOT NULL, 
	PRIMARY KEY (secret_hash)
);
CREATE TABLE fiberscope_users (
	name TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "fiberscope_users" VALUES('lea','scrypt$32768$8$3$56561358c9a48f9cad607d4d796510e1$5c4243fd00f17686479b30e6b58a4818303947b49e1d20c950a8cc182f58607f878876005a65bb36efe2607433bc515f2fdaf61bcc77cc0405b0a7ae21f44168');
COMMIT;
