<robot name="misread">
  <link name="base">
    <inertial><mass value="2"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><mesh filename="package://stored/parts.obj"/></geometry></collision>
  </link>
  <link name="wheel">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <link name="cover"><collision><geometry><sphere radius="0.1"/></geometry></collision></link>
  <joint name="axle" type="revolute">
    <parent link="base"/><child link="wheel"/><origin xyz="0 0 0.5"/><axis xyz="0 0 1"/>
    <limit upper="1" effort="-1" velocity="10"/>
  </joint>
  <joint name="bolt" type="fixed"><parent link="wheel"/><child link="cover"/><origin xyz="0 0 0.2"/></joint>
</robot>
