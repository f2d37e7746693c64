<?xml version="1.0" encoding="UTF-8"?>
<saml2:Assertion xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:saml2="urn:oasis:names:tc:SAML:2.0:assertion" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" Version="2.0" IssueInstant="2020-01-01T00:00:00Z" ID="a1">
  <saml2:Issuer>R&amp;D &lt;Größe&gt;</saml2:Issuer>
  <Signature xmlns="http://www.w3.org/2000/09/xmldsig#">
    <SignedInfo>
      <CanonicalizationMethod Algorithm="http://www.w3.org/2001/10/xml-exc-c14n#"/>
      <SignatureMethod Algorithm="http://www.w3.org/2001/04/xmldsig-more#rsa-sha256"/>
      <Reference URI="#a1">
        <Transforms>
          <Transform Algorithm="http://www.w3.org/2000/09/xmldsig#enveloped-signature"/>
          <Transform Algorithm="http://www.w3.org/2001/10/xml-exc-c14n#"/>
        </Transforms>
        <DigestMethod Algorithm="http://www.w3.org/2001/04/xmlenc#sha256"/>
        <DigestValue>0ryvfZu5EzDu+EZ3fJajmDxInc4GDw6JfN2aBNCQEKk=</DigestValue>
      </Reference>
    </SignedInfo>
    <SignatureValue>nw1Stq8pnf/nyk35cMNQluBCBQQ+QavdZwPB3qfDXYJzOgndI6SgQiihs1eCwDwy
8HrCVACKuXN9XHhFTSL+vkOReeIFtulXqBkIwMb7ae02lOIOzFBzPlIz5msAO7ca
fPE7lGuQZpdaaqc10hnt28nCNuSWOiEypYhlZpOGODDybsoXsNm6dgWx7q4AHW76
aOE0+PaXpe+FFuDUWLXYOzmZRVvDXM1AhGYU7mQzMf6mlGcYjOwn30hwrLPoxCjj
jKzfQhZStYIqNaWG3635SbS0Qq397L/UIogsmgp+kU7C+klsyf5aOj0l47drPDyz
T9pbSJa1Go3mKrxVZpD9Xw==</SignatureValue>
  </Signature>
  <saml2:Subject>
    <saml2:NameID>api</saml2:NameID>
    <saml2:SubjectConfirmation Method="urn:oasis:names:tc:SAML:2.0:cm:bearer">
      <saml2:SubjectConfirmationData Recipient="http://127.0.0.1/oauth/token" NotOnOrAfter="2100-01-01T00:00:00Z"/>
    </saml2:SubjectConfirmation>
  </saml2:Subject>
  <saml2:Conditions NotOnOrAfter="2100-01-01T00:00:00Z" NotBefore="2020-01-01T00:00:00Z">
    <saml2:AudienceRestriction><saml2:Audience>www.successfactors.com</saml2:Audience></saml2:AudienceRestriction>
  </saml2:Conditions>
  <saml2:AttributeStatement>
    <saml2:Attribute Name="api_key"><saml2:AttributeValue xsi:type="xs:string">sandbox</saml2:AttributeValue></saml2:Attribute>
  </saml2:AttributeStatement>
</saml2:Assertion>
